"""What the attempts of one run share through memory, and how they get it back when it is lost.

A member counts on its group's process for the values that this owner saw it make. For any other value that
was never stored, its attempt carries the producer, which then runs again inside it. A supervisor that no
longer has the process answers `unstarted`, and the attempt is sent again, counting on nothing.
"""

from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from piply.plan import graph, groups
from piply.plan.graph import Node
from piply.plan.order import reach, reverse
from piply.runner.lineage import Lineage
from piply.store.task_runs import TaskRun
from piply.supervisor.protocol import Exit, Live, Member, Output
from piply.tasks.attempt import Attempt


class _Process(NamedTuple):
    pid: int
    holds: set[int]


class Sharing:
    def __init__(
        self,
        run_id: str,
        nodes: list[Node],
        tasks: list[TaskRun],
        outputs: Mapping[str, Output],
        selected: Collection[int] | None,
    ) -> None:
        self._nodes, self._tasks, self._outputs = nodes, tasks, outputs
        self._selected = range(len(nodes)) if selected is None else selected
        self._units = {f"{run_id}/group-{unit[0]}": unit for unit in groups.units(nodes)}
        self.unit_of = {position: name for name, unit in self._units.items() for position in unit}
        self._rank = {position: rank for rank, position in enumerate(graph.start_order(nodes))}
        self._ephemerals = [
            sorted(groups.ephemerals(nodes, node), key=self._rank.__getitem__) for node in nodes
        ]
        self._deferred = {each for position in self._selected for each in self._ephemerals[position]}
        self._dependents = reverse([node.needs for node in nodes])
        sharers = {*self.unit_of, *self._deferred}
        self._lineage = Lineage(nodes, {nodes[position].id: position for position in sharers})
        self._processes: dict[str, _Process] = {}

    def attempt(self, position: int, plain: Callable[[int], Attempt]) -> Attempt:
        """A task's attempt, with the functions that may have to run inside it."""
        if position in self._deferred:
            return plain(position)._replace(deferred=True)
        unit = self.unit_of.get(position)
        process = self._processes.get(unit) if unit else None
        unstored = {
            each
            for _, each in self._in_memory(position, unit)
            if each not in self._deferred and not self._is_stored(each)
        }
        lost = unstored - process.holds if process else unstored
        carried = lost.union(*(self._succeeded_ephemerals(each) for each in (position, *lost)))
        attempt = self._linked(plain(position), position, unit)
        inner = [self._linked(plain(each), each, unit) for each in sorted(carried)]
        member = unit and Member(
            unit=unit,
            process=process.pid if process and lost != unstored else None,
            last=self._is_last(position, unit),
            wanted_by=self._outsider(position, unit),
            leaf=not self._dependents[position] or bool(self._nodes[position].task.get("products")),
        )
        return attempt._replace(inner=inner, member=member or None)

    def conclude(self, task: TaskRun, exit: Exit) -> None:
        unit, pid = self.unit_of.get(task.position), exit.details.get("group_pid")
        if unit and exit.status == "unstarted":
            self._processes.pop(unit, None)
        elif unit and pid and exit.status != "up_to_date":
            if unit not in self._processes or self._processes[unit].pid != pid:
                self._processes[unit] = _Process(pid, set())
            if exit.status == "success":
                self._processes[unit].holds.add(task.position)

    def take_finished(self) -> list[str]:
        """The groups whose process nothing needs any more."""
        finished = [
            unit
            for unit in self._processes
            if all(self._tasks[each].ended for each in reversed(self._units[unit]))
        ]
        for unit in finished:
            del self._processes[unit]
        return finished

    def _linked(self, attempt: Attempt, position: int, unit: str | None) -> Attempt:
        live: list[Live] = [(path, self._nodes[each].id) for path, each in self._in_memory(position, unit)]
        ephemerals = [self._nodes[each].id for each in self._succeeded_ephemerals(position)]
        return attempt._replace(live=live, ephemerals=ephemerals)

    def _in_memory(self, position: int, unit: str | None) -> list[tuple[list[str], int]]:
        """The places in a task's context that memory fills, with their producers, earliest first."""
        named, mapped = self._lineage.visible(self._nodes[position])
        places = [([name], each) for name, each in named.items()]
        places += [(["mapped", name, key], each) for name in mapped for key, each in mapped[name].items()]
        inside = set(self._ephemerals[position])

        def is_at_hand(each: int) -> bool:
            return each in inside if each in self._deferred else bool(unit) and self.unit_of.get(each) == unit

        found = [(path, each) for path, each in places if is_at_hand(each) and self._tasks[each].succeeded]
        return sorted(found, key=lambda place: self._rank[place[1]])

    def _succeeded_ephemerals(self, position: int) -> list[int]:
        return [each for each in self._ephemerals[position] if self._tasks[each].succeeded]

    def _is_stored(self, position: int) -> bool:
        output = self._outputs.get(self._nodes[position].id)
        return output is not None and output.is_stored

    def _is_last(self, position: int, unit: str) -> bool:
        others = (each for each in reversed(self._units[unit]) if each != position and each in self._selected)
        return all(self._tasks[each].ended for each in others)

    def _outsider(self, position: int, unit: str) -> str | None:
        """A task outside the group that depends on this member, itself or through ephemeral functions."""
        pending, seen = [position], {position}
        while pending:
            for each in set(self._dependents[pending.pop()]) - seen:
                if each in self._deferred:
                    pending.append(each)
                    seen.add(each)
                elif self.unit_of.get(each) != unit:
                    return self._nodes[each].id
        return None


def of(
    run_id: str,
    nodes: list[Node],
    tasks: list[TaskRun],
    outputs: Mapping[str, Output],
    selected: Collection[int] | None,
) -> Sharing | None:
    """None for a run that shares nothing, which then pays nothing."""
    shares = any("group" in node.task or "ephemeral" in node.task for node in nodes)
    return Sharing(run_id, nodes, tasks, outputs, selected) if shares else None


def must_run_again(nodes: list[Node], again: set[int], outputs: Mapping[str, Output]) -> set[int]:
    """For a resumed run: the members whose values, which were only in memory, its tasks depend on."""

    def lost(position: int) -> list[int]:
        needs = (nodes[need] for need in nodes[position].needs)
        return [need.position for need in needs if need.id in outputs and not outputs[need.id].is_stored]

    return reach(again, lost)
