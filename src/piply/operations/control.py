"""Stopping the controller."""

import time
from typing import Literal

from typing_extensions import TypedDict

from piply.operations.project import Project
from piply.runner import limits
from piply.runner.ownership import controller_pid
from piply.store import settings

Manner = Literal["leave", "drain", "cancel"]
"""What becomes of running runs: left for the next controller, waited for, or cancelled."""


class Stopped(TypedDict):
    pid: int | None
    """None if no controller was running."""
    tasks_running: int


def stop(project: Project, manner: Manner = "leave") -> Stopped:
    """Ask the controller to stop, and wait until it has."""
    db = project.db
    if pid := controller_pid(project.folder):
        # Through the store, not by a signal: the pid may belong to another container.
        with db.transaction():
            settings.put(db, settings.STOP, {"pid": pid, "manner": manner, "author": project.author})
            db.announce("stop")
        while controller_pid(project.folder) == pid:
            time.sleep(0.02)
    return {"pid": pid, "tasks_running": tasks_running(project)}


def tasks_running(project: Project) -> int:
    return limits.in_use(project.db)[limits.ALL_TASKS]
