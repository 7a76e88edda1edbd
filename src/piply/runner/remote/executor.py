"""The executor for tasks that have a `queue`. It only keeps count: a thread does all the talking."""

import os
import threading
from collections import Counter
from collections.abc import Callable, Collection, Sequence

from piply.errors import PiplyError
from piply.manifest.resource import Spec
from piply.runner.remote import address
from piply.runner.remote.desk import Desk, Flight, Request
from piply.store.folder import StateFolder
from piply.store.roster import Place, Roster, Worker
from piply.supervisor.protocol import Exit
from piply.tasks.attempt import Attempt

_PARTING = 0.5


class RemoteExecutor:
    def __init__(self, folder: StateFolder, wake: Callable[[], None], notice: Callable[[], None]) -> None:
        """`notice` is called, from another thread, when `roster` has changed."""
        self._desk = Desk(wake, notice)
        self._roster = Roster()
        self._flights: dict[str, Flight] = {}
        self._requests: list[Request] = []
        self._load: Counter[tuple[str, str]] = Counter()  # by queue and worker
        self._placed: Counter[str] = Counter()  # by worker, and not yet started
        self._keepers: dict[str, str] = {}  # the worker that has each group's process
        self._thread = threading.Thread(target=self._talk, args=[folder], name="broker", daemon=True)
        self._thread.start()

    def roster(self) -> Roster:
        """The latest. `capacity` and `place` go by it until this is called again."""
        self._roster = self._desk.roster
        return self._roster

    def capacity(self, queue: str) -> int:
        """Tasks on a worker that takes no more must not count against the other workers' slots."""
        ready = {worker.id: worker.slots for worker in self._ready(queue)}
        stranded = (n for (name, worker), n in self._load.items() if name == queue and worker not in ready)
        return sum(ready.values()) + sum(stranded) if ready else 0

    def place(self, task: Spec, unit: str | None = None) -> str:
        ready = self._ready(task["queue"])
        keepers = [worker for worker in ready if unit and worker.id == self._keepers.get(unit)]
        worker = min(keepers or ready, key=self._fullness)
        if unit:
            self._keepers[unit] = worker.id
        self._placed[worker.id] += 1
        epoch, token = str(self._roster.epoch), os.urandom(8).hex()
        return str(Place(worker.queue, worker.id, worker.term, worker.lease, epoch, token))

    def start(self, attempt: Attempt, place: str, time_left: float | None) -> None:
        self._follow(Flight(attempt, place, time_left))

    def adopt(self, attempts: Sequence[Attempt], place: str) -> None:
        for attempt in attempts:
            if attempt.key not in self._flights:
                self._follow(Flight(attempt, place, adopted=True))

    def follows(self, key: str) -> bool:
        return key in self._flights

    def cancel(self, key: str) -> None:
        self._requests.append(("cancel", self._flights[key]))

    def dismiss(self, unit: str) -> None:
        if worker := self._keepers.pop(unit, None):
            self._desk.dismissals.append((worker, unit))

    def flush(self) -> None:
        self._placed.clear()
        # All at once: with only some of a run's attempts adopted, the others' reports would pass for stale.
        self._desk.requests.extend(self._requests)
        self._requests.clear()
        if self._desk.requests or self._desk.dismissals:
            self._desk.called.set()

    def poll(self) -> list[Exit]:
        self._placed.clear()
        exits = [self._desk.exits.popleft() for _ in range(len(self._desk.exits))]
        if exits:
            self._load -= Counter(self._flights[exit.key].place[:2] for exit in exits)
        return exits

    def acknowledge(self, keys: Collection[str]) -> None:
        self._requests.extend(("forget", self._flights.pop(key)) for key in keys)

    def close(self) -> None:
        self.flush()
        self._desk.closed = True
        self._desk.called.set()
        if self._desk.roster.epoch:  # a moment to tidy up; whatever is left expires
            self._thread.join(_PARTING)

    def _ready(self, queue: str) -> list[Worker]:
        return [each for each in self._roster.workers if each.queue == queue and each.state == "ready"]

    def _fullness(self, worker: Worker) -> float:
        return (self._load[worker.queue, worker.id] + self._placed[worker.id]) / worker.slots

    def _follow(self, flight: Flight) -> None:
        self._flights[flight.attempt.key] = flight
        self._load[flight.place[:2]] += 1
        self._requests.append(("follow", flight))

    def _talk(self, folder: StateFolder) -> None:
        try:
            url = address.required(folder)
            from piply.runner.remote.link import Link

            link = Link(folder, url, self._desk)
        except (PiplyError, OSError) as error:
            self._desk.announce(Roster(problem=str(error)))
        else:
            link.run()
