"""What a run cannot take over from earlier ones: outputs that none has, and rewritten products."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from piply.errors import InputError
from piply.fresh.basis import Mark
from piply.plan import groups, usage
from piply.plan.graph import Node
from piply.plan.order import reach, reverse
from piply.store.task_runs import TaskRun
from piply.tasks.attempt import Attempt

_REWRITTEN = "another task, tenant or set of parameters, or a failed attempt, has rewritten its product"


class Gap(NamedTuple):
    """Why a task that is left out cannot lend all that it made."""

    why: str
    in_output: bool = False
    """A task that names its output would get none, or a wrong one."""
    in_context: bool = False
    """So would one that takes a `context`."""
    in_products: bool = False
    """A task that depends on it would read someone else's files or tables."""


def lenders_of(nodes: Sequence[Node], chosen: Collection[int]) -> list[Node]:
    """The tasks upstream of a selection that are left out of it."""
    above = reach(chosen, lambda position: nodes[position].needs).difference(chosen)
    return [node for node in map(nodes.__getitem__, sorted(above)) if not node.task.get("ephemeral")]


def in_products(state: Path, lent: Mapping[int, TaskRun], nodes: Sequence[Node]) -> dict[int, Gap]:
    """A later success of the same task, with the same tenant and parameters, may stand in for a lender."""
    found = {}
    for position, mark, successors in _succession(state, lent):
        task = nodes[position].task
        holds_output = "serializer" in task or "unserializer" in task
        if any(later.get("maker") != mark["maker"] for later in successors):
            found[position] = Gap(_REWRITTEN, holds_output, holds_output, in_products=True)
        elif holds_output and "queue" not in task and not all(map(os.path.exists, mark["files"])):
            found[position] = Gap("the product that held it is gone", in_output=True, in_context=True)
    return found


def refuse(
    nodes: Sequence[Node],
    chosen: Collection[int],
    gaps: Mapping[int, Gap],
    reader: Callable[[Node], tuple[Attempt, bool]],
) -> None:
    """Raises InputError if a selected task would meet a gap. `reader` says whether one takes a `context`."""
    if not gaps:
        return
    names = {name for node in nodes for name in (node.id, node.template_id)}
    dependents = reverse([node.needs for node in nodes])
    for position in sorted(reach(gaps, dependents.__getitem__).intersection(chosen)):
        node = nodes[position]
        attempt, takes_context = reader(node)
        named = _outputs_named(attempt, names)
        near = {need for each in (position, *groups.ephemerals(nodes, node)) for need in nodes[each].needs}
        above = reach(node.needs, lambda each: nodes[each].needs) if named or takes_context else near
        for lender in map(nodes.__getitem__, sorted(above.intersection(gaps))):
            gap, is_named = gaps[lender.position], not named.isdisjoint((lender.id, lender.template_id))
            if (
                (gap.in_output and is_named)
                or (gap.in_context and takes_context)
                or (gap.in_products and lender.position in near)
            ):
                raise InputError(
                    f"{node.id} needs the output of {lender.id}, which is not selected, and {gap.why}. "
                    f"Select '{lender.id}' too, or '*{node.id}'."
                )


def to_remake(state: Path, nodes: Sequence[Node], kept: Sequence[TaskRun], again: set[int]) -> set[int]:
    """For a resumed run: the successes whose products were rewritten, and those between them and `again`."""
    above = reach(again, lambda position: nodes[position].needs)
    needed = {task.position: task for task in kept if task.position in above}
    spoiled = [position for position, _, successors in _succession(state, needed) if successors]
    return above & reach(spoiled, reverse([node.needs for node in nodes]).__getitem__)


def _succession(state: Path, tasks: Mapping[int, TaskRun]) -> Iterator[tuple[int, Mark, list[Mark]]]:
    """Each stamped task, with the work that its products hold now, unless that is of one of these tasks."""
    marks: dict[int, Mark] = {each: task.details.get("fresh", {}) for each, task in tasks.items()}
    if not (stamped := {position: mark for position, mark in marks.items() if "maker" in mark}):
        return
    from piply.fresh.custody import Custody

    own = {mark["maker"]: (mark["files"], mark["tables"]) for mark in stamped.values()}

    def is_foreign(later: Mark) -> bool:
        return not later or own.get(later["maker"]) != (later["files"], later["tables"])

    with closing(Custody(state)) as custody:
        for position, mark in stamped.items():
            yield position, mark, [*filter(is_foreign, custody.successors(mark))]


def _outputs_named(attempt: Attempt, tasks: Collection[str]) -> set[str]:
    """A task's id may hold dots, so `outputs.a.b` may name `a` or `a.b`."""
    used = {
        name for text in usage.texts(attempt.task) for name in usage.reached(text, attempt.authored, tasks)
    }
    paths = [name.split(".")[1:] for name in used if usage.is_output(name)]
    return {".".join(path[:end]) for path in paths for end in range(1, len(path) + 1)}
