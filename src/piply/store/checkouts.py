"""A folder of files for each commit that a pipeline or an active run needs. One is whole, or absent."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from piply.errors import StateError
from piply.store import events
from piply.store.database import Database
from piply.store.folder import StateFolder, sync

_SCRATCH = ".scratch-"
_ABANDONED_AFTER = 3600


def ensure(folder: StateFolder, commit: str) -> Path:
    """A commit's checkout, made again if it has gone. That needs no network, and any process may do it."""
    path = folder.checkouts / commit
    if path.is_dir():
        return path
    from piply.store.git import GitError, Mirror

    try:
        folder.checkouts.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=_SCRATCH, dir=folder.checkouts) as scratch:
            tree = Path(scratch, "tree")
            tree.mkdir()
            Mirror(folder).export(commit, tree, Path(scratch, "index"))
            _flush(tree)
            tree.rename(path)
    except (GitError, OSError) as error:
        if not path.is_dir():  # else another process was quicker
            raise StateError(f"cannot check out commit {commit[:12]}: {error}") from error
    return path


def _flush(tree: Path) -> None:
    """Or a power cut could leave a checkout of empty scripts, which would all succeed."""
    for parent, _, names in os.walk(tree):
        for path in (os.path.join(parent, name) for name in [*names, "."]):
            if not os.path.islink(path):
                sync(path)


def sweep(db: Database, now: float, *, keep: str | None) -> None:
    """Remove the checkouts that nothing needs. What tasks wrote in them is set aside."""
    unneeded = set(present(db.folder)) - {keep}
    for name in unneeded and unneeded - _needed(db):
        # Under the write lock no retry can be queued between the question and the move.
        with db.transaction():
            if name in _needed(db):
                continue
            aside = set_aside(db.folder, name)
        if message := strip(db.folder, name, aside):
            os.utime(aside, (now, now))  # for `cleanup`
            with db.transaction():
                events.record(db, now, f"commit/{name[:12]}", "FilesLeftBehind", message, warning=True)


def present(folder: StateFolder) -> Iterator[str]:
    """The commits that are checked out. What a crash left of a checkout in the making is removed."""
    for path in list(folder.checkouts.glob("*")):
        if not path.name.startswith(_SCRATCH):
            yield path.name
        elif _is_abandoned(path):
            shutil.rmtree(path, ignore_errors=True)


def set_aside(folder: StateFolder, commit: str) -> Path:
    folder.leftovers.mkdir(exist_ok=True)
    return (folder.checkouts / commit).rename(folder.leftovers / f"{commit[:12]}-{os.urandom(3).hex()}")


def strip(folder: StateFolder, commit: str, tree: Path) -> str | None:
    """Remove all that can be made again, and say so if anything is left. Whatever goes wrong, that stays."""
    from piply.store.git import GitError, Mirror

    untouched: set[str] = set()
    with suppress(GitError), tempfile.TemporaryDirectory(prefix=_SCRATCH, dir=folder.checkouts) as scratch:
        untouched = Mirror(folder).untouched(commit, tree, Path(scratch, "index"))
    for parent, folders, files in os.walk(tree, topdown=False):
        for path in (Path(parent, name) for name in (*folders, *files)):  # a link may be among the folders
            if path.parent.name == "__pycache__" or path.relative_to(tree).as_posix() in untouched:
                with suppress(OSError):
                    path.unlink()
        with suppress(OSError):
            os.rmdir(parent)
    if not tree.exists():
        return None
    return (
        f"tasks wrote files in the checkout of commit {commit[:12]}, which runs of a later commit "
        f"do not see. They are now in {tree}. Write to an absolute path or to {{project_root}}."
    )


def _is_abandoned(scratch: Path) -> bool:
    try:
        return time.time() - scratch.stat().st_mtime > _ABANDONED_AFTER
    except FileNotFoundError:
        return False


def _needed(db: Database) -> set[str]:
    return set(
        db.column(
            "SELECT commit_id FROM pipelines WHERE pruned_at IS NULL "
            "UNION SELECT commit_id FROM runs WHERE ended_at IS NULL"
        )
    )
