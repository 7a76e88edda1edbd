"""What there is to draw: boxes, and the arrows between them."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from piply.plan.drawing.marks import MARKS
from piply.plan.graph import Node

MOST_UNFOLDED = 60


class Box(NamedTuple):
    """A task, or all instances of a mapped one."""

    id: str
    detail: str
    priority: int
    """The highest among its instances."""
    folded: bool
    tally: Mapping[str, int]
    """Its instances by status, most pressing first. Empty outside a run."""

    @property
    def status(self) -> str | None:
        return next(iter(self.tally), None)

    @property
    def caption(self) -> str:
        """All but the id, in words."""
        counts = (f"{count:,} " * self.folded + MARKS[status].word for status, count in self.tally.items())
        priority = self.priority and f"priority {self.priority}"
        return ", ".join(part for part in (self.detail, priority, *counts) if part)


class Figure(NamedTuple):
    boxes: list[Box]
    edges: list[tuple[int, int]]
    """Indexes of boxes: a dependency, then its dependent."""

    def around(self, index: int, most: int) -> "Figure":
        """One box with its nearest neighbours, at most `most` in all."""
        kept = {index}
        while len(kept) < most:
            ring = {end for edge in self.edges if (edge[0] in kept) != (edge[1] in kept) for end in edge}
            if not ring:
                break
            kept.update(sorted(ring - kept)[: most - len(kept)])
        places = {old: new for new, old in enumerate(sorted(kept))}
        edges = [(places[tail], places[head]) for tail, head in self.edges if tail in kept and head in kept]
        return Figure([self.boxes[old] for old in places], edges)


def of(
    nodes: Sequence[Node],
    positions: Collection[int] | None = None,
    *,
    statuses: Mapping[int, str] | None = None,
    notes: Mapping[int, str] | None = None,
    fold: bool | None = None,
) -> Figure:
    """The nodes at `positions`, or all. Unless `fold` says, mapped tasks fold when there are many."""
    chosen = nodes if positions is None else [nodes[position] for position in sorted(positions)]
    fold = len(chosen) > MOST_UNFOLDED if fold is None else fold
    groups: dict[str, list[Node]] = {}
    for node in chosen:
        groups.setdefault(node.template_id if fold else node.id, []).append(node)
    index = {node.position: place for place, group in enumerate(groups.values()) for node in group}
    edges = {(index[need], index[node.position]) for node in chosen for need in node.needs if need in index}
    boxes = [_box(name, group, statuses or {}, notes or {}) for name, group in groups.items()]
    return Figure(boxes, sorted(edges))


def tally(statuses: Collection[str]) -> dict[str, int]:
    """Count statuses, most pressing first."""
    counts = Counter(statuses)
    return {status: counts[status] for status in MARKS if status in counts}


def _box(name: str, group: list[Node], statuses: Mapping[int, str], notes: Mapping[int, str]) -> Box:
    first = group[0]
    folded = name != first.id
    note = f"{len(group):,} by {', '.join(first.entities)}" if folded else notes.get(first.position)
    state = None if first.task.get("enabled", True) else "disabled"
    return Box(
        id=name,
        detail=" · ".join(filter(None, [first.task["type"], note, state])),
        priority=max(node.priority for node in group),
        folded=folded,
        tally=tally([statuses[node.position] for node in group if node.position in statuses]),
    )
