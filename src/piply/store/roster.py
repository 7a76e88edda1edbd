"""The workers as an owner of runs last heard of them, and how a task's row names its worker."""

from collections import Counter
from typing import Literal, NamedTuple

from piply.store import events, settings
from piply.store.database import Database

State = Literal["ready", "draining", "silent", "incompatible"]


class Worker(NamedTuple):
    id: str
    """New each time that the worker starts."""
    name: str
    queue: str
    slots: int
    state: State
    term: int
    """How often its lease has lapsed. It refuses what was sent to an earlier term."""
    lease: float
    host: str
    version: str
    started_at: float


class Roster(NamedTuple):
    workers: tuple[Worker, ...] = ()
    epoch: str | None = None
    """Changes whenever the broker may have lost a write. None while there is no word from it."""
    problem: str | None = None

    def slots(self) -> Counter[str]:
        """By queue, of the workers that take tasks."""
        slots: Counter[str] = Counter()
        for worker in self.workers:
            slots[worker.queue] += worker.slots if worker.state == "ready" else 0
        return slots


class Place(NamedTuple):
    """One dispatch of an attempt. It is committed first, and is all that the next owner needs."""

    queue: str
    worker: str
    term: int
    lease: float
    epoch: str
    token: str

    def __str__(self) -> str:
        return " ".join(map(str, self))

    @staticmethod
    def parse(text: str) -> "Place":
        queue, worker, term, lease, epoch, token = text.split(" ")
        return Place(queue, worker, int(term), float(lease), epoch, token)

    @property
    def worker_name(self) -> str:
        return self.worker.rpartition(".")[0]


def is_remote(place: str) -> bool:
    return " " in place


def recorded(db: Database) -> Roster:
    fields = settings.get(db, settings.ROSTER)
    workers = tuple(Worker(*row) for row in fields.get("workers", ()))
    return Roster(workers, fields.get("epoch"), fields.get("problem"))


def record(db: Database, roster: Roster) -> None:
    settings.put(db, settings.ROSTER, roster._asdict())


def report(db: Database, roster: Roster, now: float) -> None:
    """Keep the broker's trouble current. Only a controller does, since nothing else stays to clear it."""
    if roster.problem:
        events.raise_trouble(db, now, "broker/redis", "BrokerUnusable", roster.problem)
    else:
        events.clear_trouble(db, now, "broker/redis", "BrokerUnusable")
