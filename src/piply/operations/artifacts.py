"""The files that are kept with a run."""

import os
import stat
from collections.abc import Iterator
from pathlib import Path

from typing_extensions import TypedDict

from piply.errors import NotFoundError
from piply.operations.project import Project
from piply.runner.inputs import inputs_of
from piply.store import runs


class Artifact(TypedDict):
    path: str
    """In the run's artifacts. What a task's `artifacts` matched is under the task's id."""
    size: int
    file: str
    """Where it is on the controller's machine."""


def search(project: Project, run_id: str) -> list[Artifact]:
    """List a run's artifacts. A resumed run also has those of its first try, whose folder it shares."""
    run = runs.get(project.db, run_id)
    tries = dict.fromkeys([inputs_of(run).get("first_run_id", run.id), run.id])
    found = {item["path"]: item for each in tries for item in _files(project.folder.artifacts(each))}
    return [found[path] for path in sorted(found)]


def locate(project: Project, run_id: str, path: str) -> Path:
    """The file of a listed artifact. No other path is found, so none leads out of the run's folder."""
    for artifact in search(project, run_id):
        if artifact["path"] == path:
            return Path(artifact["file"])
    raise NotFoundError(f"the run has no artifact '{path}'. `piply artifacts {run_id}` lists them.")


def _files(root: Path) -> Iterator[Artifact]:
    """Without links: a task may have pointed one anywhere."""
    if root.is_symlink():
        return
    for folder, _, names in os.walk(root):
        for file in (Path(folder, name) for name in names):
            try:
                status = file.lstat()
            except FileNotFoundError:  # A running task removed it.
                continue
            if stat.S_ISREG(status.st_mode):
                yield Artifact(path=str(file.relative_to(root)), size=status.st_size, file=str(file))
