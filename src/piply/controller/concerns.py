"""The reconcilers that every controller runs, beside its sources."""

from piply.controller.alerts import Alerts
from piply.controller.reconciler import Reconciler
from piply.controller.retention import Retention
from piply.controller.schedules import Schedules
from piply.controller.sensors import Sensors
from piply.operations.project import Project


def standing(project: Project) -> list[Reconciler]:
    return [
        Schedules(project),
        Sensors(project),
        Alerts(project),
        Retention(project),
    ]
