"""Keeps every sensor polling, and commits each reading together with its runs."""

import math
import os
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from piply.controller.reconciler import Reconciler
from piply.operations.project import Project
from piply.store import events, pipelines, sensors
from piply.store.doorbell import Topic
from piply.store.pipelines import Pipeline
from piply.tasks.host import Host

if TYPE_CHECKING:
    from piply.controller.polling import Polling

_AT_ONCE = 16
"""Polls that start together. One that is slow stops counting, so that it delays no other."""
_SLOW = 0.25


class Sensors(Reconciler):
    name = "sensors"
    topics: tuple[Topic, ...] = ("pipelines",)

    def __init__(self, project: Project) -> None:
        self._project = project
        self._host = Host(project.folder, os.environ)
        self._wake: Callable[[], None] = lambda: None
        self._owners: dict[str, tuple[object, list[Polling]]] = {}
        self._is_stale = True
        self._reload_at = 0.0

    def open(self, wake: Callable[[], None]) -> None:
        self._wake = wake

    def reconcile(self, now: float) -> float | None:
        self._is_stale |= self._project.db.changed_elsewhere()
        started = time.monotonic()
        if self._is_stale and started >= self._reload_at:
            self._reload(now)
            # Any commit may be an apply, and a busy runner commits all the time.
            self._reload_at = min(started + 20 * (time.monotonic() - started), started + 1)
        everyone = [polling for _, pollings in self._owners.values() for polling in pollings]
        for polling in everyone:
            polling.collect(now)
        again = min(_start_due(everyone), self._reload_at if self._is_stale else math.inf)
        return None if again == math.inf else self._project.clock() + again - time.monotonic()

    def close(self) -> None:
        for name in list(self._owners):
            self._retire(name)

    def _reload(self, now: float) -> None:
        db = self._project.db
        with db.snapshot():
            owners = {pipeline.name: pipeline for pipeline in sensors.owners(db) if pipeline.enabled}
            for name in self._owners.keys() - owners.keys():
                self._retire(name)
            for name, pipeline in owners.items():
                version = (pipeline.definition, pipeline.commit_id, pipeline.paused(now))
                if name not in self._owners or self._owners[name][0] != version:
                    self._retire(name)
                    self._owners[name] = version, self._pollings(pipeline, now)
        self._forget_troubles()
        self._is_stale = False

    def _pollings(self, pipeline: Pipeline, now: float) -> list["Polling"]:
        from piply.controller.polling import Polling

        definition = pipelines.definition(self._project.db, pipeline.definition)
        return [
            Polling(self._project, self._host, pipeline, definition, name, pipeline.paused(now), self._wake)
            for name, sensor in definition["sensors"].items()
            if sensor.get("enabled", True)
        ]

    def _retire(self, name: str) -> None:
        for polling in self._owners.pop(name, (None, []))[1]:
            polling.close()

    def _forget_troubles(self) -> None:
        db = self._project.db
        failing = {trouble.subject for trouble in events.troubles(db) if trouble.reason == sensors.FAILING}
        if gone := failing - {each.subject for _, pollings in self._owners.values() for each in pollings}:
            with db.transaction():
                for subject in gone:
                    sensors.forget_trouble(db, subject)


def _start_due(everyone: list["Polling"]) -> float:
    """Start the polls that are due, and return the monotonic time at which there is more to do."""
    now = time.monotonic()
    room = _AT_ONCE - sum(polling.began_after(now - _SLOW) for polling in everyone)
    due = sorted(
        (polling for polling in everyone if polling.is_due(now)), key=lambda polling: polling.next_time()
    )
    for polling in due[: max(room, 0)]:
        polling.start(now)
    times = (now + _SLOW if polling.is_due(now) else polling.next_time() for polling in everyone)
    return min(times, default=math.inf)
