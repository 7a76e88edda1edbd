"""Choosing some of a pipeline's tasks: `load`, `*load`, `load*`, `*load*`, `tag:NAME` and globs."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from piply.errors import InputError, NotFoundError, did_you_mean
from piply.plan.graph import Node
from piply.plan.order import reach, reverse


def select(nodes: Sequence[Node], select: Sequence[str], exclude: Sequence[str] = ()) -> set[int]:
    """The positions that any selector matches (all, without one) and no exclusion does."""
    chosen = _match_any(nodes, select) if select else set(range(len(nodes)))
    left = chosen - _match_any(nodes, exclude)
    if chosen and not left:
        raise InputError("--exclude removes every selected task, so nothing is left to run.")
    return left


def with_upstream(nodes: Sequence[Node], task_id: str) -> set[int]:
    """A task, every instance of a mapped one, and all that it depends on."""
    return reach(_require(nodes, task_id), lambda position: nodes[position].needs)


def with_downstream(nodes: Sequence[Node], task_id: str) -> set[int]:
    """A task, every instance of a mapped one, and all that depends on it."""
    return reach(_require(nodes, task_id), reverse([node.needs for node in nodes]).__getitem__)


def _match_any(nodes: Sequence[Node], selectors: Sequence[str]) -> set[int]:
    return {position for selector in selectors for position in _match(nodes, selector)}


def _match(nodes: Sequence[Node], selector: str) -> set[int]:
    if selector.startswith("tag:"):
        return _tagged(nodes, selector.removeprefix("tag:"))
    task_id = selector.removeprefix("*").removesuffix("*")
    if found := _named(nodes, task_id):
        if selector.startswith("*"):
            found |= with_upstream(nodes, task_id)
        if selector.endswith("*"):
            found |= with_downstream(nodes, task_id)
        return found
    if found := {node.position for node in nodes if _globs(node, selector)}:
        return found
    raise InputError(f"the selector '{selector}' matches no task.{_hint(nodes, task_id)}")


def _globs(node: Node, pattern: str) -> bool:
    return fnmatchcase(node.id, pattern) or fnmatchcase(node.template_id, pattern)


def _tagged(nodes: Sequence[Node], tag: str) -> set[int]:
    if found := {node.position for node in nodes if tag in node.task.get("tags", ())}:
        return found
    tags = {each for node in nodes for each in node.task.get("tags", ())}
    raise InputError(f"the selector 'tag:{tag}' matches no task.{did_you_mean(tag, tags)}")


def _named(nodes: Sequence[Node], task_id: str) -> set[int]:
    return {node.position for node in nodes if task_id in (node.id, node.template_id)}


def _require(nodes: Sequence[Node], task_id: str) -> set[int]:
    if found := _named(nodes, task_id):
        return found
    raise NotFoundError(f"there is no task '{task_id}'.{_hint(nodes, task_id)}")


def _hint(nodes: Sequence[Node], task_id: str) -> str:
    # Comparing a word with 100,000 instance ids would take seconds.
    return did_you_mean(task_id, {node.template_id for node in nodes} | {node.id for node in nodes[:1000]})
