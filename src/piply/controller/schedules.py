"""Fires schedules, ends timed pauses, and marks pipelines as observed."""

import math

from piply.controller.reconciler import Reconciler
from piply.operations.pauses import lift_expired
from piply.operations.project import Project
from piply.runner.slots import CLOCK_CORRECTION, fire_due, rewind
from piply.store import pauses, pipelines, slots
from piply.store.doorbell import Topic

GRACE = 60.0
"""Seconds. A slot that a running controller reaches later than this falls under `catchup`."""

GLANCE = 1.0
"""Seconds between looks at the clock. Timers ignore a clock that jumps, and stop while a laptop sleeps."""


class Schedules(Reconciler):
    name = "schedules"
    topics: tuple[Topic, ...] = ("pipelines",)

    def __init__(self, project: Project) -> None:
        self._project = project
        self._started = math.inf
        self._last_pass = math.inf

    def reconcile(self, now: float) -> float | None:
        db = self._project.db
        self._started = min(self._started, now)
        if now < self._last_pass and slots.settled_beyond(db, now + CLOCK_CORRECTION):
            with db.transaction():
                rewind(db, now)
        self._last_pass = now
        if self._next_work() <= now or pipelines.any_unobserved(db):
            with db.transaction():
                fire_due(db, now, on_time_since=max(self._started, now - GRACE))
                lift_expired(db, now)
                pipelines.observe(db)
        again = self._next_work()
        return None if again == math.inf else min(again, now + GLANCE)

    def _next_work(self) -> float:
        db = self._project.db
        return min(slots.earliest(db) or math.inf, pauses.next_expiry(db) or math.inf)
