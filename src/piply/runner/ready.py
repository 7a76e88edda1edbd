"""The one queue of ready tasks, for all runs: the best task that no limit blocks comes next."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import NamedTuple

Limit = tuple[str, str]
"""A kind and a name, such as `("pool", "warehouse")`."""
Lane = tuple[Limit, ...]
"""The limits, shared between runs, that a task counts against."""


class Ticket(NamedTuple):
    """Sorts in start order."""

    rank: int
    """The priority, negated."""
    ready_at: float
    run: int
    position: int
    lane: Lane


class _RunShare:
    def __init__(self, slots: int) -> None:
        self.free = slots
        self.parked: defaultdict[Lane, list[Ticket]] = defaultdict(list)


class ReadyQueue:
    """A heap a lane, so that a full pool holds up no other. Lanes are few; runs are many.

    A ticket whose run is at its own limit is parked with the run, and comes back when the run frees a slot.
    """

    def __init__(self, capacity: Callable[[Limit], float]) -> None:
        self._capacity = capacity
        self._used: Counter[Limit] = Counter()
        self._lanes: dict[Lane, list[Ticket]] = {}
        self._runs: dict[int, _RunShare] = {}
        self._delayed: list[tuple[float, Ticket]] = []

    def open_run(self, run: int, slots: int) -> None:
        self._runs[run] = _RunShare(slots)

    def reopen_run(self, run: int) -> None:
        """For a hook, after a halt may have closed the run. The tickets from before must not come back."""
        if run not in self._runs:
            for heap in self._lanes.values():
                heap[:] = sorted(ticket for ticket in heap if ticket.run != run)
            self._delayed = sorted(entry for entry in self._delayed if entry[1].run != run)
            self.open_run(run, 1)

    def close_run(self, run: int) -> None:
        """Drop the run's tickets. Those of its tasks that still run must each be released."""
        self._runs.pop(run, None)

    def add(self, ticket: Ticket, now: float) -> None:
        if ticket.ready_at > now:
            heapq.heappush(self._delayed, (ticket.ready_at, ticket))
        else:
            heapq.heappush(self._lanes.setdefault(ticket.lane, []), ticket)

    def next_delay_end(self) -> float | None:
        return self._delayed[0][0] if self._delayed else None

    def take(self, now: float) -> Ticket | None:
        """The next task to start, with its slots taken."""
        while self._delayed and self._delayed[0][0] <= now:
            self.add(heapq.heappop(self._delayed)[1], now)
        heaps = [
            heap for lane, heap in self._lanes.items() if heap and self._has_room(lane) and self._settle(heap)
        ]
        if not heaps:
            return None
        ticket = heapq.heappop(min(heaps, key=lambda heap: heap[0]))
        self.occupy(ticket.run, ticket.lane)
        return ticket

    def occupy(self, run: int, lane: Lane) -> None:
        self._runs[run].free -= 1
        for limit in lane:
            self._used[limit] += 1

    def release(self, run: int, lane: Lane) -> None:
        for limit in lane:
            self._used[limit] -= 1
        if share := self._runs.get(run):
            share.free += 1
            for parked in filter(None, share.parked.values()):
                ticket = heapq.heappop(parked)
                heapq.heappush(self._lanes[ticket.lane], ticket)

    def _has_room(self, lane: Lane) -> bool:
        return all(self._used[limit] < self._capacity(limit) for limit in lane)

    def _settle(self, heap: list[Ticket]) -> bool:
        """Bring a ticket that may start to the top, if there is one."""
        while heap:
            share = self._runs.get(heap[0].run)
            if share and share.free > 0:
                return True
            ticket = heapq.heappop(heap)
            if share:
                heapq.heappush(share.parked[ticket.lane], ticket)
        return False
