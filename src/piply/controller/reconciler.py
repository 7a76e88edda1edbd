"""What a reconciler is, and the loop that keeps one going."""

import logging
import threading
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Protocol

from piply.errors import PiplyError
from piply.operations.project import Project
from piply.store import events
from piply.store.doorbell import Topic

LONGEST_SLEEP = 30.0
"""Seconds. Every reconciler looks again this often, so a lost wake-up or a clock jump only delays."""

log = logging.getLogger("piply")


class Reconciler(Protocol):
    """Reads the current state, never an event; acts; and says when to come back."""

    name: str
    topics: Collection[Topic]
    """What wakes it early."""

    def open(self, wake: Callable[[], None]) -> None:
        """Start whatever else should wake it, such as a file watcher."""
        return

    def reconcile(self, now: float) -> float | None:
        """Return the time to come back at, or None when only a change can make more work."""

    def close(self) -> None:
        return


class Health:
    """Reports a concern's failures as a trouble, and paces its retries."""

    def __init__(self, project: Project, name: str) -> None:
        self._project = project
        self._subject = f"reconciler/{name}"
        self._failures = 0
        self._on_record = True  # perhaps by an earlier controller

    def failed(self, error: Exception) -> float:
        """Return how many seconds to back off."""
        self._failures += 1
        self._on_record = True
        expected = isinstance(error, PiplyError | OSError)
        log.error("%s: %s", self._subject, error, exc_info=None if expected else error)
        message = str(error) if expected else f"{type(error).__name__}: {error}"
        # The failure may be the database's own.
        with suppress(PiplyError), self._project.db.transaction():
            events.raise_trouble(self._project.db, self._project.clock(), self._subject, "Failing", message)
        return min(0.1 * 2.0 ** min(self._failures, 10), 5.0)

    def succeeded(self) -> None:
        if self._on_record:
            with self._project.db.transaction():
                events.clear_trouble(self._project.db, self._project.clock(), self._subject, "Failing")
        self._failures, self._on_record = 0, False


class Loop(threading.Thread):
    """Runs one reconciler on a thread of its own, so that a slow one delays no other."""

    def __init__(self, project: Project, reconciler: Reconciler) -> None:
        super().__init__(name=reconciler.name, daemon=True)
        self.reconciler = reconciler
        self.passes = 0
        self.failures = 0
        self._project = project
        self._woken = threading.Event()
        self._stopping = threading.Event()

    def wake(self) -> None:
        self._woken.set()

    def stop(self) -> None:
        self._stopping.set()
        self.wake()

    def run(self) -> None:
        health = Health(self._project, self.name)
        opened = False
        while not self._stopping.is_set():
            self._woken.clear()
            self.passes += 1
            try:
                if not opened:
                    self.reconciler.open(self.wake)
                    opened = True
                again = self.reconciler.reconcile(self._project.clock())
                health.succeeded()
            except Exception as error:
                self.failures += 1
                self._stopping.wait(health.failed(error))
            else:
                self._woken.wait(min(LONGEST_SLEEP, (again or float("inf")) - self._project.clock()))
        if opened:
            self.reconciler.close()
