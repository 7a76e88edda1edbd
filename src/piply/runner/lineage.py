"""Which outputs a task can see: those of its ancestors."""

from collections.abc import Mapping
from typing import Generic, TypeVar

from piply.plan.graph import Node

Output = TypeVar("Output")
"""Whatever is known of each task that has one: its stored output, its value or its position."""

_REMEMBERED = 32


class Lineage(Generic[Output]):
    def __init__(self, nodes: list[Node], outputs: Mapping[str, Output]) -> None:
        self._nodes = nodes
        self._outputs = outputs
        self._mapped = {node.id: node for node in nodes if node.entity_key is not None}
        # Recent answers, so that a long chain is not walked again from each link.
        self._recent: dict[int, dict[str, Output]] = {}

    def visible(self, node: Node) -> tuple[dict[str, Output], dict[str, dict[str, Output]]]:
        """Outputs by name, and those of mapped tasks by task and entity."""
        by_id = self._ancestors(node)
        own: dict[str, Output] = {}
        mapped: dict[str, dict[str, Output]] = {}
        for ancestor in sorted(self._mapped[task_id] for task_id in by_id.keys() & self._mapped.keys()):
            mapped.setdefault(ancestor.template_id, {})[str(ancestor.entity_key)] = by_id[ancestor.id]
            if ancestor.entities.items() <= node.entities.items():
                own[ancestor.template_id] = by_id[ancestor.id]
        return by_id | own if own else by_id, mapped

    def _ancestors(self, node: Node) -> dict[str, Output]:
        found: dict[str, Output] = {}
        seen = set(node.needs)
        unvisited = list(node.needs)
        while unvisited:
            ancestor = self._nodes[unvisited.pop()]
            if ancestor.position in self._recent:
                found.update(self._recent[ancestor.position])
            else:
                unvisited += [need for need in ancestor.needs if need not in seen]
                seen.update(ancestor.needs)
            if ancestor.id in self._outputs:
                found[ancestor.id] = self._outputs[ancestor.id]
        self._recent[node.position] = found
        if len(self._recent) > _REMEMBERED:
            del self._recent[next(iter(self._recent))]
        return found
