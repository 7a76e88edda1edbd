"""Removes the runs that the Workspace's `retention` lets go."""

import math

from piply.controller.reconciler import Reconciler
from piply.operations.cleanup import enforce
from piply.operations.project import Project
from piply.store import settings
from piply.store.doorbell import Topic

_INTERVAL = 600.0


class Retention(Reconciler):
    name = "retention"
    topics: tuple[Topic, ...] = ("pipelines",)

    def __init__(self, project: Project) -> None:
        self._project = project
        self._policy: dict[str, float] = {}
        self._done_at = -math.inf

    def reconcile(self, now: float) -> float | None:
        policy = settings.get(self._project.db, settings.WORKSPACE).get("retention")
        if not policy:
            return None
        if policy != self._policy or abs(now - self._done_at) >= _INTERVAL:
            enforce(self._project, policy)
            self._policy, self._done_at = policy, now
        return self._done_at + _INTERVAL
