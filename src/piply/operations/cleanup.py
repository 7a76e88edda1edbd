"""Removing old runs, with their logs, outputs and artifacts."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from typing_extensions import TypedDict

from piply.errors import InputError
from piply.manifest.units import parse_duration
from piply.operations.project import Project
from piply.store import history, settings


class Cleaned(TypedDict):
    runs: int
    bytes: int
    """Of logs, large outputs and artifacts."""
    dry_run: bool


def cleanup(
    project: Project, older_than: str | None = None, keep_last: int | None = None, dry_run: bool = False
) -> Cleaned:
    """Remove old runs. With neither limit given, the Workspace's `retention` applies."""
    if older_than is None and keep_last is None:
        policy = settings.get(project.db, settings.WORKSPACE).get("retention")
        if not policy:
            raise InputError(
                "say what to remove: --older-than 30d, --keep-last 100, or a Workspace's `retention`"
            )
        return remove_old(project, policy.get("older_than", 0), policy.get("keep_last", 0), dry_run=dry_run)
    if keep_last is not None and keep_last < 0:
        raise InputError("the number of runs to keep cannot be negative")
    if older_than is not None and older_than.strip().isdigit() and int(older_than):
        raise InputError(f"give the age a unit, as in {older_than}d: a bare number would mean seconds")
    try:
        age = 0 if older_than is None else parse_duration(older_than)
    except ValueError as error:
        raise InputError(str(error)) from None
    return remove_old(project, age, keep_last or 0, dry_run=dry_run)


def remove_old(project: Project, age: float, keep_last: int, *, dry_run: bool = False) -> Cleaned:
    """In short transactions, so that a million runs never hold up a new one."""
    db, cutoff = project.db, project.clock() - age
    trash = project.folder.path / "trash"
    gone: set[str] = set()
    size, below = 0, 1 << 62
    while batch := history.old_runs(db, ended_before=cutoff, keep_last=keep_last, below=below):
        with db.snapshot() if dry_run else db.transaction():
            for below, run_id in batch:
                if not gone.issuperset(history.dependents(db, run_id)):
                    continue
                gone.add(run_id)
                size += _size(project.folder.runs / run_id)
                if not dry_run:
                    history.delete_run(db, below)
                    _discard(project.folder.runs / run_id, trash)
    if not dry_run:
        shutil.rmtree(trash, ignore_errors=True)
        with db.transaction():
            history.delete_unused_definitions(db)
            if age:
                history.delete_records(db, before=cutoff)
    return {"runs": len(gone), "bytes": size, "dry_run": dry_run}


def _discard(folder: Path, trash: Path) -> None:
    """Moving is quick enough to do under the write lock, and leaves a crash no folder without a row."""
    trash.mkdir(exist_ok=True)
    with suppress(FileNotFoundError):
        folder.rename(trash / folder.name)


def _size(folder: Path) -> int:
    return sum(os.lstat(f"{parent}/{name}").st_size for parent, _, names in os.walk(folder) for name in names)
