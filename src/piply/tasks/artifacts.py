"""Keeps the files that a task made with its run, where later runs and retries cannot overwrite them."""

import glob
import os
import shutil
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from piply.errors import PiplyError
from piply.supervisor.masking import mask
from piply.tasks.attempt import Attempt
from piply.tasks.globs import patterns
from piply.tasks.host import Host
from piply.tasks.prepare import scope_of, working_folder


def keep(attempt: Attempt, host: Host) -> list[str]:
    """Copy what the task's `artifacts` globs match. Returns the copies' paths in the run's artifacts."""
    root = host.folder.artifacts(attempt.run_id)
    own = task_folder(attempt, host)
    scope = scope_of(attempt, host)
    kept = []
    try:
        cwd = working_folder(attempt.task, scope)
        starts = [host.artifacts(str(attempt.data["run_id"])), cwd, scope.base]
        secrets = [value for each in attempt.task["artifacts"] for value in scope.secrets_in(each).values()]
        for source in sorted(set(_matches(attempt, host, cwd))):
            if source.is_relative_to(own):
                target = source
            else:
                start = next((start for start in starts if source.is_relative_to(start)), source.parent)
                target = claim(own / mask(str(source.relative_to(start)), secrets))
                shutil.copyfile(source, target)
            kept.append(str(target.relative_to(root)))
    except (OSError, PiplyError) as error:
        raise PiplyError(scope.mask(str(error))) from None
    return kept


def task_folder(attempt: Attempt, host: Host) -> Path:
    """Where this run keeps the task's files. An entity's value, part of the id, may hold anything."""
    name = str(attempt.data["task_id"]).replace("%", "%25").replace("/", "%2F")
    return host.folder.artifacts(attempt.run_id) / name


def claim(path: Path) -> Path:
    """Create `path`, or if an earlier attempt has it, the first free of `name.2.ext`, `name.3.ext`..."""
    path.parent.mkdir(parents=True, exist_ok=True)
    numbered = (path.with_name(f"{path.stem}.{number}{path.suffix}") for number in count(2))
    candidate = path
    while True:
        try:
            candidate.touch(exist_ok=False)
        except FileExistsError:
            candidate = next(numbered)
        else:
            return candidate


def _matches(attempt: Attempt, host: Host, cwd: str) -> Iterator[Path]:
    for pattern in patterns(attempt, host, attempt.task["artifacts"]):
        for match in glob.iglob(os.path.expanduser(pattern), root_dir=cwd, recursive=True):
            yield from _files(Path(os.path.normpath(os.path.join(cwd, match))))


def _files(path: Path) -> Iterator[Path]:
    """A folder stands for what it holds. Like a glob, it leaves out dot-files: `.env` and `.piply`."""
    if path.is_file():
        yield path
    for folder, subfolders, names in os.walk(path):
        subfolders[:] = [name for name in subfolders if not name.startswith(".")]
        yield from filter(Path.is_file, (Path(folder, name) for name in names if not name.startswith(".")))
