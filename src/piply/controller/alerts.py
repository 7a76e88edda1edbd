"""Sends alerts, on a thread of their own, so that a slow target never holds up a run."""

from piply.controller.reconciler import Reconciler
from piply.operations.project import Project
from piply.store import alerts
from piply.store.doorbell import Topic


class Alerts(Reconciler):
    name = "alerts"
    topics: tuple[Topic, ...] = ("events",)

    def __init__(self, project: Project) -> None:
        self._project = project

    def reconcile(self, now: float) -> float | None:
        if alerts.next_in_line(self._project.db) is None:
            return None
        from piply.operations.alerts import deliver_due

        return deliver_due(self._project)
