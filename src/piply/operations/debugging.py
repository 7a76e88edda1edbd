"""What a run may be asked to do at a function's failure, and how to open one that it saved."""

import os
import re

from piply.errors import InputError, NotFoundError
from piply.operations.project import Project
from piply.operations.runs import task_named
from piply.store import runs, task_runs
from piply.supervisor import guest


def new_address() -> str:
    """A name for the socket at which a terminal waits."""
    return f"debug-{os.urandom(8).hex()}"


def accept(wish: str) -> str:
    if not re.fullmatch("later|debug-[0-9a-f]{16}", wish):
        raise InputError("debug must be 'later'. For a debugger at once, use `piply run --debug now`.")
    return wish


def command(project: Project, run_id: str, task_id: str) -> list[str]:
    """Opens a saved failure. Only the task's own interpreter unpickles it."""
    run = runs.get(project.db, run_id)
    tasks = task_named(project.db, run, task_id)
    saved = [task for task in tasks if "debug_python" in task.details]
    if not saved:
        raise NotFoundError(
            f"run {run.id} saved no failure of '{task_id}'. "
            "One is saved when a function raises an exception under `piply run --debug later`."
        )
    if len(saved) > 1:
        raise InputError(
            f"{len(saved)} instances of '{task_id}' failed. Name one, like '{saved[0].task_id}'."
        )
    task = saved[0]
    python = task.details["debug_python"]
    file = project.folder.runs / f"{task_runs.attempt_key(run.id, task.position, task.attempt)}.debug"
    for needed in (python, file):
        if not os.path.exists(needed):
            raise NotFoundError(f"the failure cannot be opened: {needed} is not on this machine.")
    return [*guest.command(python, "debugger"), str(file)]
