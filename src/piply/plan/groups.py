"""Which tasks share a process: the members of a group, and the ephemeral functions inside a task."""

from collections import defaultdict
from collections.abc import Container, Iterable, Sequence

from piply.plan.graph import Node, start_order
from piply.plan.order import reach


def units(nodes: Sequence[Node]) -> list[list[int]]:
    """The members of each process, in their order. Entities that never meet get a process each."""
    members = [node for node in nodes if "group" in node.task]
    if not members:
        return []
    entangled = {
        node.task["group"]
        for node in members
        for need in map(nodes.__getitem__, node.needs)
        if need.task.get("group") == node.task["group"] and need.entity_key != node.entity_key
    }
    found: defaultdict[tuple[str, str | None], list[int]] = defaultdict(list)
    for node in map(nodes.__getitem__, start_order(nodes)):
        if group := node.task.get("group"):
            found[group, None if group in entangled else node.entity_key].append(node.position)
    return list(found.values())


def waits(nodes: Sequence[Node], unfinished: Container[int]) -> Iterable[tuple[int, int]]:
    """Pairs of a member and a task that it waits for without depending on it.

    A group starts when all that it needs from outside has ended, and its members take turns.
    """
    for unit in units(nodes):
        if turns := [position for position in unit if position in unfinished]:
            outside = {need for position in turns for need in nodes[position].needs}.difference(unit)
            for position, earlier in zip(turns, [outside, *({each} for each in turns)], strict=False):
                yield from ((position, each) for each in earlier.difference(nodes[position].needs))


def ephemerals(nodes: Sequence[Node], node: Node) -> set[int]:
    """The ephemeral functions that run inside a task: those that it needs, and those that they need."""

    def needed_by(position: int) -> Iterable[int]:
        return (need for need in nodes[position].needs if nodes[need].task.get("ephemeral"))

    return reach(needed_by(node.position), needed_by)
