"""The `cli` type: a shell command, or a program with arguments."""

import os
from pathlib import Path

from piply.errors import InputError
from piply.supervisor.protocol import Command
from piply.tasks.interpreters import activate
from piply.tasks.launch import Launch


def action(launch: Launch) -> Command:
    task = launch.task
    activate(launch)
    if "command" not in task:
        return Command([_program(launch.file()), *launch.arguments()])
    shell = launch.scope.text(task.get("shell", "/bin/sh"))
    script, carried = launch.scope.shell(task["command"], shell)
    launch.env.update(carried)
    return Command([shell, "-c", script])


def _program(path: Path) -> str:
    if not os.access(path, os.X_OK):
        raise InputError(f"{path} is not executable. Run `chmod +x` on it, or use `command`.")
    return str(path)
