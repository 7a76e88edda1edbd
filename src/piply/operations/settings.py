"""The settings in force. Of a credential it only ever tells whether it is set."""

import os
import platform
import shutil
import sqlite3
from typing import Any

from typing_extensions import TypedDict

from piply.operations.project import Project
from piply.plan.redact import redact
from piply.runner import limits
from piply.store import settings
from piply.tasks.valuefiles import ValueFiles

_CREDENTIALS = (
    "PIPLY_API_TOKEN",
    "PIPLY_READ_TOKEN",
    "PIPLY_AUTH_USERNAME",
    "PIPLY_AUTH_PASSWORD",
    "PIPLY_WEBHOOK_SECRET",
)


class Settings(TypedDict):
    project: str
    workspace: dict[str, Any]
    """With its defaults filled in, and passwords hidden."""
    credentials: dict[str, bool]
    python: str
    sqlite: str
    database_bytes: int
    free_bytes: int


def show(project: Project) -> Settings:
    """The Workspace in force, which credentials are set, and the room left for the state."""
    folder, given = project.folder, environment(project)
    defaults = {"timezone": "UTC", "max_parallel_tasks": limits.DEFAULT_ALL_TASKS}
    return {
        "project": str(folder.project),
        "workspace": redact(defaults | settings.get(project.db, settings.WORKSPACE)),
        "credentials": {name: bool(given.get(name, "").strip()) for name in _CREDENTIALS},
        "python": platform.python_version(),
        "sqlite": sqlite3.sqlite_version,
        "database_bytes": settings.database_bytes(project.db),
        "free_bytes": shutil.disk_usage(folder.path).free,
    }


def title(project: Project) -> str:
    """What to call this project."""
    return str(settings.get(project.db, settings.WORKSPACE).get("title") or project.folder.project.name)


def environment(project: Project) -> dict[str, str]:
    """The environment, over the project's `.env`."""
    return {**(ValueFiles().read(str(project.folder.project / ".env")) or {}), **os.environ}
