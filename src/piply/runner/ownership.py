"""Which runs are this process's to execute."""

import os
from collections.abc import Iterable, Iterator
from typing import Literal

from piply.runner import limits
from piply.store import locks, pipelines, runs, settings
from piply.store.database import Database
from piply.store.folder import StateFolder
from piply.store.runs import Run

HEARTBEAT_INTERVAL = 10.0

Reach = Literal["all", "orphans", "named"]
"""What an owner takes besides the runs that it claims by name: every run without an owner (the controller),
the running ones among those that block its own (`piply run`), or nothing."""


class Owner:
    """Lives as long as it holds its lock."""

    def __init__(self, folder: StateFolder, reach: Reach) -> None:
        self.name = f"{os.getpid()}-{os.urandom(4).hex()}"
        self.reach = reach
        self._folder = folder
        self._lock = locks.Lock(folder, self.name)

    def ensure_recognised(self) -> None:
        """Others know that it lives only by its lock."""
        self._lock.ensure_in_place()

    def inherit(self, db: Database, wanted: Iterable[str]) -> None:
        """Take over from owners that have died."""
        self.ensure_recognised()
        for other in runs.owners(db):
            if other != self.name and locks.holder(self._folder, other) is None:
                runs.disown(db, other)
                locks.forget(self._folder, other)
        runs.claim(db, self.name, list(wanted))
        if self.reach == "all":
            runs.claim_running(db, self.name)
        elif self.reach == "orphans" and not controller_pid(self._folder):
            runs.claim(db, self.name, self._orphans_in_the_way(db))

    def _orphans_in_the_way(self, db: Database) -> list[str]:
        """Only these: the rest of a run would get this shell's environment, which may lack its secrets."""
        orphans = runs.orphans(db)
        if not orphans:
            return []
        full_pipelines = {
            name
            for name in runs.pipelines_queued_by(db, self.name)
            if runs.count_active(db, "running", name)
            >= pipelines.get(db, name, pruned_too=True).max_concurrent_runs
        }
        holders = limits.orphans_that_block(db, self.name)
        return [run.id for run in orphans if run.pipeline_id in full_pipelines or run.id in holders]

    def admit(self, db: Database, names: Iterable[str], now: float) -> Iterator[Run]:
        """Start these pipelines' queued runs, oldest first, as far as their limits allow."""
        for name in names:
            pipeline = pipelines.get(db, name, pruned_too=True)
            room = pipeline.max_concurrent_runs - runs.count_active(db, "running", name)
            if room <= 0:
                continue
            held = pipeline.hold(now) is not None
            for run in runs.next_in_queue(
                db, name, now, owner=self.name, unowned_too=self.reach == "all", held=held, limit=room
            ):
                yield runs.start(db, run, self.name, now)

    def release(self) -> None:
        self._lock.release(for_good=True)


def controller_pid(folder: StateFolder) -> int | None:
    return locks.holder(folder, locks.CONTROLLER)


def silent_controller(db: Database, now: float) -> int | None:
    """The pid of a controller that lives, but whose heartbeat has stopped."""
    beat = settings.get(db, settings.HEARTBEAT)
    is_overdue = beat and now - beat["time"] >= 3 * HEARTBEAT_INTERVAL
    return beat["pid"] if is_overdue and controller_pid(db.folder) == beat["pid"] else None


def is_attended(folder: StateFolder, run: Run) -> bool:
    """Whether a live process will move this run on."""
    return bool(controller_pid(folder) or (run.owner and locks.holder(folder, run.owner)))
