"""A definition's tasks as the graph that runs: one node for each instance."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import product
from math import prod
from typing import NamedTuple

from piply.errors import InputError
from piply.manifest.resource import Spec
from piply.plan import entities, order
from piply.plan.definition import Definition, fill
from piply.plan.entities import Entry

MAX_TASKS = 100_000
MAX_EDGES = 2_000_000


class Node(NamedTuple):
    position: int
    id: str
    template_id: str
    task: Spec
    priority: int
    """The pipeline's, the task's and its entities', added up."""
    needs: tuple[int, ...]
    """Positions."""
    entity_key: str | None
    entities: dict[str, str]
    data: dict[str, str]
    """The placeholders that its entities give."""


def expand(definition: Definition) -> list[Node]:
    """Every instance of every task, in declaration order."""
    return [_titled(node, definition) for node in Layout(definition).nodes()]


def start_order(nodes: Sequence[Node]) -> list[int]:
    """Positions in the order that they would start, one at a time."""
    return order.by_priority([node.needs for node in nodes], [node.priority for node in nodes])


class _Block:
    """One task's instances. They lie side by side, so a position follows from arithmetic."""

    def __init__(self, name: str, task: Spec, start: int, axes: dict[str, "_Axis"]) -> None:
        self.name = name
        self.task = task
        self.start = start
        self.axes = axes
        self.size = prod(len(axis.entries) for axis in axes.values())

    def matching(self, keys: dict[str, str]) -> Iterable[int]:
        """The instances that have these entity keys. With no such instance, all of them."""
        offsets = [0]
        for name, axis in self.axes.items():
            size = len(axis.entries)
            if name not in keys:
                offsets = [offset * size + index for offset in offsets for index in range(size)]
            elif (index := axis.index.get(keys[name])) is not None:
                offsets = [offset * size + index for offset in offsets]
            else:
                return range(self.start, self.start + self.size)
        return [self.start + offset for offset in offsets]


class _Axis:
    """One entity. Tasks that use the same one share it."""

    def __init__(self, name: str, entries: entities.Entries) -> None:
        self.entries = entities.entries_of(name, entries)

    @cached_property
    def index(self) -> dict[str, int]:
        return {entry.key: index for index, entry in enumerate(self.entries)}


class _Link(NamedTuple):
    """A dependency on a task's instances: those that agree on `paired` and have the `fixed` keys."""

    block: _Block
    paired: frozenset[str]
    fixed: tuple[tuple[str, str], ...] = ()


class Layout:
    """The shape of a pipeline after expansion, worked out without making a single instance."""

    def __init__(self, definition: Definition) -> None:
        self._priority: int = definition.get("priority", 0)
        self._tasks: dict[str, Spec] = definition["tasks"]
        shared = definition.get("entities", {})
        shapes = {name: entities.dimensions(shared, task) for name, task in self._tasks.items()}
        _refuse_past(MAX_TASKS, sum(map(entities.count, shapes.values())), "tasks")
        self._axes: dict[tuple[str, int], _Axis] = {}
        self._blocks: dict[str, _Block] = {}
        start = 0
        for name, shape in shapes.items():
            axes = {entity: self._axis(entity, entries) for entity, entries in shape.items()}
            self._blocks[name] = _Block(name, self._tasks[name], start, axes)
            start += self._blocks[name].size
        self._links: dict[str, list[_Link]] = {}
        self._connect()

    def has(self, reference: str) -> bool:
        """Whether this is the id of a task or of an instance."""
        return self._target(reference) is not None

    def nodes(self) -> list[Node]:
        nodes: list[Node] = []
        for block in self._blocks.values():
            for entries in product(*(axis.entries for axis in block.axes.values())):
                nodes.append(self._node(len(nodes), block, entries))
        return nodes

    def _axis(self, name: str, entries: entities.Entries) -> _Axis:
        key = (name, id(entries))
        if key not in self._axes:
            self._axes[key] = _Axis(name, entries)
        return self._axes[key]

    def _target(self, reference: str) -> _Link | None:
        name = order.declared_task(reference, self._blocks)
        if name is None:
            return None
        block = self._blocks[name]
        if name == reference:
            return _Link(block, frozenset(block.axes))
        keys = reference.removesuffix(f".{name}").split(".")
        if len(keys) != len(block.axes):
            return None
        fixed = tuple(zip(block.axes, keys, strict=True))
        return _Link(block, frozenset(), fixed) if all(k in block.axes[n].index for n, k in fixed) else None

    def _connect(self) -> None:
        edges = 0
        for name in order.walk(order.task_needs(self._tasks))[0]:
            block = self._blocks[name]
            links = self._links[name] = list(dict.fromkeys(self._links_of(block)))
            edges += sum(_edges(block, link) for link in links) if block.size else len(links)
            _refuse_past(MAX_EDGES, edges, "dependencies", "at least ")

    def _links_of(self, block: _Block) -> Iterable[_Link]:
        for link in filter(None, map(self._target, block.task.get("depends_on", ()))):
            paired = link.paired.intersection(block.axes)
            if link.block.size:
                yield _Link(link.block, paired, link.fixed)
            else:
                # A task without instances still orders what comes before and after it.
                for earlier in self._links.get(link.block.name, ()):
                    yield _Link(earlier.block, earlier.paired & paired, earlier.fixed)

    def _node(self, position: int, block: _Block, entries: tuple[Entry, ...]) -> Node:
        keys, values, data = {}, {}, {}
        priority = self._priority + block.task.get("priority", 0)
        for name, entry in zip(block.axes, entries, strict=True):
            keys[name], values[name] = entry.key, entry.value
            data.update(entry.data)
            priority += entry.priority
        found: dict[int, None] = {}
        for link in self._links[block.name]:
            wanted = dict(link.fixed) if link.fixed else {name: keys[name] for name in link.paired}
            found.update(dict.fromkeys(link.block.matching(wanted)))
        if not entries:
            return Node(position, block.name, block.name, block.task, priority, tuple(found), None, {}, {})
        key = data["entity_key"] = ".".join(keys.values())
        instance = f"{key}.{block.name}"
        return Node(position, instance, block.name, block.task, priority, tuple(found), key, values, data)


def _titled(node: Node, definition: Definition) -> Node:
    if "{" not in node.task.get("title", ""):
        return node
    return node._replace(task=node.task | {"title": fill(node.task["title"], definition, node.data)})


def _edges(block: _Block, link: _Link) -> int:
    if link.fixed:
        return block.size
    matched, each = block.size, link.block.size
    for name in link.paired:
        mine, theirs = block.axes[name], link.block.axes[name]
        each //= len(theirs.entries)
        if mine is not theirs:
            matched = matched // len(mine.entries) * len(mine.index.keys() & theirs.index.keys())
    return matched * each + (block.size - matched) * link.block.size


def _refuse_past(limit: int, number: int, what: str, qualifier: str = "") -> None:
    if number > limit:
        amount = f"{qualifier}{number:,}" if number < 10**18 else "more than 10^18"
        advice = (
            "Use fewer entity values, or split the pipeline."
            if what == "tasks"
            else "Put a task with `entities: false` between tasks that share no entity."
        )
        raise InputError(f"the pipeline expands to {amount} {what}, and the limit is {limit:,}. {advice}")
