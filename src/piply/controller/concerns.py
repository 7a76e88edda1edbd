"""The reconcilers that every controller runs, beside its sources."""

from piply.controller.reconciler import Reconciler
from piply.controller.schedules import Schedules
from piply.controller.sensors import Sensors
from piply.operations.project import Project


def standing(project: Project) -> list[Reconciler]:
    return [
        Schedules(project),
        Sensors(project),
    ]
