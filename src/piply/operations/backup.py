"""One archive of the state, and the way back from it."""

import gzip
import os
import shutil
import tarfile
import tempfile
import zlib
from contextlib import closing, suppress
from pathlib import Path

from piply.errors import ConflictError, InputError, NotFoundError, StateError
from piply.operations.project import Project
from piply.store import locks
from piply.store.database import Database
from piply.store.folder import StateFolder, sync

_FOLDERS = ("runs", "git")
"""With the database, all that cannot be made again. The API token is left out on purpose."""


def backup(project: Project, archive: Path) -> None:
    """Safe beside a running controller: the database is copied as of one instant."""
    folder = project.folder
    if not folder.exists():
        raise NotFoundError(f"there is no state in {folder.path} to back up")
    if os.path.lexists(archive):
        raise ConflictError(f"{archive} exists already: choose another name")
    archive.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".piply-backup-", dir=archive.parent) as scratch:
        copy, draft = Path(scratch, folder.database.name), Path(scratch, "archive")
        project.db.copy_to(copy)
        draft.touch(0o600)
        with tarfile.open(draft, "w:gz", compresslevel=1, dereference=True) as tar:
            tar.add(copy, copy.name)
            for name in _FOLDERS:
                _add(tar, folder.path, name)
        sync(draft)
        draft.rename(archive)
    sync(archive.parent)


def _add(tar: tarfile.TarFile, root: Path, name: str) -> None:
    path = root / name
    with suppress(FileNotFoundError):  # retention may remove a run meanwhile
        if not path.is_symlink() and (path.is_file() or path.is_dir()):
            tar.add(path, name, recursive=False)
            # Backwards, git's refs are read before the objects that they need.
            for child in sorted(os.listdir(path), reverse=True) if path.is_dir() else ():
                _add(tar, root, f"{name}/{child}")


def restore(project: Project, archive: Path) -> Path | None:
    """Replace the state, even a damaged one. Returns the folder to which the replaced state was moved."""
    folder = project.folder
    folder.create()
    lock = locks.Lock(folder, locks.CONTROLLER)
    try:
        if pids := locks.other_holders(folder, lock):
            raise ConflictError(f"a piply command is executing runs here (pid {pids[0]}): let it end first")
        with tempfile.TemporaryDirectory(prefix="restore-", dir=folder.path) as scratch:
            _unpack(archive, Path(scratch))
            return _swap_in(folder, Path(scratch))
    finally:
        lock.release()


def _unpack(archive: Path, scratch: Path) -> None:
    unpacked = StateFolder(scratch)
    try:
        with gzip.open(archive) as stream, tarfile.open(fileobj=stream, mode="r:") as tar:
            for member in tar:
                _extract(tar, member, unpacked)
            while stream.read(1 << 20):  # the checksum comes last
                pass
        if not unpacked.exists():
            raise StateError("it holds no database")
        with closing(Database(unpacked)) as db:
            db.check()
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, StateError) as error:
        cause = error if isinstance(error, StateError) else "it is not a whole, sound .tar.gz"
        raise InputError(f"{archive} is no usable backup, so nothing was changed: {cause}") from error
    os.sync()


def _extract(tar: tarfile.TarFile, member: tarfile.TarInfo, folder: StateFolder) -> None:
    """Only what `backup` writes. tarfile's own filters came with Python 3.11.4, and Debian 12 has 3.11.2."""
    top, *rest = member.name.split("/")
    if (
        top not in (folder.database.name, *_FOLDERS)
        or ".." in rest
        or not (member.isfile() or member.isdir())
    ):
        raise StateError(f"it holds {member.name!r}, which no backup does")
    path = folder.path / member.name
    (path if member.isdir() else path.parent).mkdir(parents=True, exist_ok=True)
    if source := tar.extractfile(member):
        with path.open("wb") as file:
            shutil.copyfileobj(source, file)
        path.chmod(member.mode & 0o755 | 0o600)
        os.utime(path, (member.mtime, member.mtime))


def _swap_in(folder: StateFolder, unpacked: Path) -> Path | None:
    database = folder.database.name
    names = [*_FOLDERS, f"{database}-wal", f"{database}-shm", database]
    replaced = [name for name in names if (folder.path / name).exists()]
    aside = Path(tempfile.mkdtemp(prefix="replaced-", dir=folder.path)) if replaced else None
    for name in reversed(replaced):
        (folder.path / name).rename(Path(aside or folder.path, name))
    for name in names:
        if (unpacked / name).exists():
            (unpacked / name).rename(folder.path / name)
    sync(folder.path)
    return aside
