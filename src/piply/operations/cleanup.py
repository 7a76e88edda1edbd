"""Removing old runs, with their logs, outputs and artifacts."""

import os
import shutil
import time
from contextlib import closing, suppress
from pathlib import Path

from typing_extensions import TypedDict

from piply.errors import InputError
from piply.manifest.resource import Spec
from piply.manifest.units import parse_age
from piply.operations.project import Project
from piply.store import history, runs, settings

_LONGEST_HOLD = 0.05
"""Seconds after which a transaction makes way for the runner."""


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
        return enforce(project, policy, dry_run=dry_run)
    if keep_last is not None and keep_last < 0:
        raise InputError("the number of runs to keep cannot be negative")
    age = 0 if older_than is None else parse_age(older_than)
    return _remove_old(project, age, keep_last or 0, dry_run=dry_run)


def enforce(project: Project, retention: Spec, *, dry_run: bool = False) -> Cleaned:
    return _remove_old(
        project, retention.get("older_than", 0), retention.get("keep_last", 0), dry_run=dry_run
    )


def _remove_old(project: Project, age: float, keep_last: int, *, dry_run: bool) -> Cleaned:
    """In short transactions, so that a million runs never hold up a new one."""
    db, cutoff = project.db, project.clock() - age
    kept = history.oldest_to_keep(db, keep_last)
    trash = project.folder.path / "trash"
    gone: set[str] = set()
    size, below = 0, 1 << 62
    while batch := history.old_runs(db, ended_before=cutoff, kept=kept, below=below):
        with db.snapshot() if dry_run else db.transaction():
            until = time.monotonic() + _LONGEST_HOLD
            lenders = history.lenders(db)
            for below, run_id in batch:
                # Its followers read its outputs and files, now or when they are retried.
                if run_id not in lenders and all(each.id in gone for each in runs.followers(db, run_id)):
                    gone.add(run_id)
                    if not dry_run:
                        history.delete_run(db, below)
                        _discard(project.folder.runs / run_id, trash)
                if time.monotonic() > until:
                    break
        size += 0 if dry_run else _empty(trash)
    if dry_run:
        size = sum(_size(project.folder.runs / run_id) for run_id in gone)
    else:
        if age:
            _discard_leftovers(project.folder.leftovers, cutoff, trash)
        size += _empty(trash)  # and what a crash left there
        _prune_stamps(project.folder.path)
        with db.transaction():
            history.delete_unused_definitions(db)
            if age:
                history.delete_records(db, before=cutoff)
    return {"runs": len(gone), "bytes": size, "dry_run": dry_run}


def _discard_leftovers(leftovers: Path, cutoff: float, trash: Path) -> None:
    for folder in list(leftovers.glob("*")):
        with suppress(FileNotFoundError):
            if folder.stat().st_mtime < cutoff:
                _discard(folder, trash)


def _prune_stamps(state: Path) -> None:
    if (state / "stamps").exists():
        from piply.fresh.ledger import Ledger

        with closing(Ledger(state)) as ledger:
            ledger.prune()


def _discard(folder: Path, trash: Path) -> None:
    """Moving is quick enough to do under the write lock, and leaves a crash no folder without a row."""
    trash.mkdir(exist_ok=True)
    with suppress(FileNotFoundError):
        folder.rename(trash / folder.name)


def _empty(trash: Path) -> int:
    """Return how many bytes went. The folder itself stays, for another cleanup may be filling it."""
    size = 0
    for folder in list(trash.glob("*")):
        size += _size(folder)
        shutil.rmtree(folder, ignore_errors=True)
        for stubborn, _, _ in os.walk(folder):  # a task may have made a folder read-only
            with suppress(OSError):
                os.chmod(stubborn, 0o700)
        shutil.rmtree(folder, ignore_errors=True)
    return size


def _size(folder: Path) -> int:
    size = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):  # another cleanup was quicker
                size += os.lstat(f"{parent}/{name}").st_size
    return size
