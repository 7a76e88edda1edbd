"""Stopping the controller."""

import time
from contextlib import closing
from typing import Literal

from typing_extensions import TypedDict

from piply.errors import ConflictError
from piply.operations.project import Project
from piply.runner import results
from piply.runner.ownership import Owner, controller_pid, is_attended, silent_controller
from piply.store import runs, settings, task_runs

_PATIENCE = 2.0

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
        _ask(project, pid, manner)
        answer_by = time.monotonic() + _PATIENCE
        while controller_pid(project.folder) == pid:
            if not settings.get(db, settings.STOP):  # one that is starting up clears old requests
                _ask(project, pid, manner)
            if time.monotonic() > answer_by and silent_controller(db, project.clock()):
                raise ConflictError(
                    f"the controller (pid {pid}) does not respond. It will stop when it does. "
                    f"`kill -9 {pid}` ends it now, and harms no task."
                )
            time.sleep(0.02)
    if manner == "cancel":
        _cancel_orphans(project)
    elif manner == "drain" and (left := _orphans(project)):
        raise ConflictError(
            f"run {left[0].id} is unfinished, and no controller is running to drain it. "
            "`piply start` takes it up, and `piply stop --cancel` ends it."
        )
    return {"pid": pid, "tasks_running": tasks_running(project)}


def _orphans(project: Project) -> list[runs.Run]:
    return [run for run in runs.active(project.db, status="running") if not is_attended(project.folder, run)]


def _cancel_orphans(project: Project) -> None:
    """End what an earlier owner left running."""
    from piply.runner.runner import Runner

    if not _orphans(project):
        return
    with project.db.transaction():
        orphans = _orphans(project)
        for run in orphans:
            results.cancel(project.db, run, project.clock(), f"{project.author} ran `piply stop --cancel`")
    with closing(Runner(project.db, Owner(project.folder, "named"))) as runner:
        runner.admitting = False
        runner.claim(run.id for run in orphans)
        again = runner.turn(project.clock())
        while runner.busy:
            runner.wait(again - project.clock())
            again = runner.turn(project.clock())


def _ask(project: Project, pid: int, manner: Manner) -> None:
    # Through the store, not by a signal: the pid may belong to another container.
    with project.db.transaction():
        if controller_pid(project.folder) == pid:
            settings.put(project.db, settings.STOP, {"pid": pid, "manner": manner, "author": project.author})
            project.db.announce("stop")


def tasks_running(project: Project) -> int:
    return sum(count for *_, count in task_runs.running_by_lane(project.db))
