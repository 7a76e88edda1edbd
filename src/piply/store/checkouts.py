"""A folder of files for each commit that a pipeline or an active run needs. One is whole, or absent."""

import os
import shutil
import tempfile
import time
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
    folder = db.folder.checkouts
    unneeded = _removable(folder) - {keep}
    for name in unneeded and unneeded - _needed(db):
        if name.startswith(_SCRATCH):
            shutil.rmtree(folder / name, ignore_errors=True)
            continue
        db.folder.leftovers.mkdir(exist_ok=True)
        aside = db.folder.leftovers / f"{name[:12]}-{os.urandom(3).hex()}"
        # Under the write lock no retry can be queued between the question and the move.
        with db.transaction():
            if name in _needed(db):
                continue
            (folder / name).rename(aside)
        _strip(db.folder, name, aside)
        if aside.exists():
            os.utime(aside, (now, now))  # for `cleanup`
            message = (
                f"tasks wrote files in the checkout of commit {name[:12]}, which runs of a later commit "
                f"do not see. They are now in {aside}. Write to an absolute path or to {{project_root}}."
            )
            with db.transaction():
                events.record(db, now, f"commit/{name[:12]}", "FilesLeftBehind", message, warning=True)


def _strip(folder: StateFolder, commit: str, tree: Path) -> None:
    """Remove all that can be made again. Whatever goes wrong, the rest stays."""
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


def _removable(folder: Path) -> set[str]:
    """Checkouts, and what a crash left of one in the making."""
    paths = folder.iterdir() if folder.is_dir() else ()
    return {path.name for path in paths if not path.name.startswith(_SCRATCH) or _is_abandoned(path)}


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
