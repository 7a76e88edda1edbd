"""Orders and cycles in a graph, without recursion: a chain may be 100,000 long."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from heapq import heapify, heappop, heappush
from typing import TypeVar

from piply.manifest.resource import Spec

Key = TypeVar("Key", bound=Hashable)


def by_priority(needs: Sequence[Collection[int]], priorities: Sequence[int]) -> list[int]:
    """Positions as one worker would start them: by priority, then time ready, then position."""
    waiting = [len(each) for each in needs]
    dependents = reverse(needs)
    ready = [(-priorities[position], 0, position) for position, count in enumerate(waiting) if not count]
    heapify(ready)
    order: list[int] = []
    while ready:
        started = heappop(ready)[2]
        order.append(started)
        for position in dependents[started]:
            waiting[position] -= 1
            if not waiting[position]:
                heappush(ready, (-priorities[position], len(order), position))
    return order


def reverse(needs: Sequence[Iterable[int]]) -> list[list[int]]:
    """For each position, those that need it."""
    dependents: list[list[int]] = [[] for _ in needs]
    for position, each in enumerate(needs):
        for need in each:
            dependents[need].append(position)
    return dependents


def reach(start: Iterable[Key], edges: Callable[[Key], Iterable[Key]]) -> set[Key]:
    """The start, and all that edges lead to from it."""
    reached = set(start)
    pending = list(reached)
    while pending:
        for key in edges(pending.pop()):
            if key not in reached:
                reached.add(key)
                pending.append(key)
    return reached


def declared_task(reference: str, tasks: Collection[str]) -> str | None:
    """The task that an id names, be it the task's own or an instance's, like `payment.extract`."""
    while reference not in tasks:
        _, dot, reference = reference.partition(".")
        if not dot:
            return None
    return reference


def task_needs(tasks: Mapping[str, Spec]) -> dict[str, list[str]]:
    """The dependencies among declared tasks, before expansion. Unknown ones are left out."""
    return {
        name: [need for each in task.get("depends_on", ()) if (need := declared_task(each, tasks))]
        for name, task in tasks.items()
    }


def task_order(tasks: Mapping[str, Spec]) -> list[str]:
    """Declared tasks in the order that they would start."""
    names = list(tasks)
    position = {name: index for index, name in enumerate(names)}
    needs = [[position[need] for need in each] for each in task_needs(tasks).values()]
    priorities = [task.get("priority", 0) for task in tasks.values()]
    return [names[index] for index in by_priority(needs, priorities)]


def walk(edges: Mapping[Key, Iterable[Key]]) -> tuple[list[Key], list[list[Key]]]:
    """Every key after all that it points to; and cycles that share no key, each ending where it began."""
    finished: dict[Key, None] = {}
    cycles: list[list[Key]] = []
    for root in edges:
        if root in finished:
            continue
        path, depth, pending = [root], {root: 0}, [iter(edges[root])]
        reported = -1
        while pending:
            for key in pending[-1]:
                if key in depth:
                    if depth[key] > reported:
                        cycles.append([*path[depth[key] :], key])
                        reported = len(path) - 1
                elif key not in finished and key in edges:
                    depth[key] = len(path)
                    path.append(key)
                    pending.append(iter(edges[key]))
                    break
            else:
                pending.pop()
                del depth[path[-1]]
                finished[path.pop()] = None
                reported = min(reported, len(path) - 1)
    return list(finished), cycles


def spell(cycle: Sequence[str]) -> str:
    """A cycle for a message, with the middle of a long one left out."""
    shown = cycle if len(cycle) <= 12 else [*cycle[:6], f"({len(cycle) - 9:,} more)", *cycle[-3:]]
    return " -> ".join(shown)
