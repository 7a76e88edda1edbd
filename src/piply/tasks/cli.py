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
    shell = launch.scope.text(task["shell"]) if "shell" in task else None
    if "command" not in task:
        return Command([*_program(launch.file(), shell), *launch.arguments()])
    script, carried = launch.scope.shell(task["command"], shell or "sh")
    launch.env.update(carried)
    return Command([shell or "/bin/sh", "-c", script])


def _program(path: Path, shell: str | None) -> list[str]:
    if shell:
        return [shell, str(path)]
    if not os.access(path, os.X_OK):
        raise InputError(f"{path} is not executable. Run `chmod +x` on it, or give the task a `shell`.")
    return [str(path)]
