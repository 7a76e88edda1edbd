"""A file system as a file sensor sees it, and this machine's."""

import errno
import os
import stat
from collections.abc import Callable
from typing import Literal, Protocol

from piply.sensors.globs import Globs
from piply.store.sensors import Stamp

Kind = Literal["file", "folder"]
Listing = tuple[dict[str, Stamp], list[str]]
_ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)


class Tree(Protocol):
    def kind(self, path: str) -> Kind | None:
        """None means that nothing is there. Not being able to tell is an error."""

    def listing(self, folder: str, wanted: Callable[[str], object]) -> Listing:
        """The wanted files and all subfolders. Links to files count, and links to folders do not."""


def scan(tree: Tree, root: str, globs: Globs) -> dict[str, Stamp]:
    """Every matching file, by its path from `root`."""
    found: dict[str, Stamp] = {}
    folders = [""]
    while folders:
        folder = folders.pop()
        wanted = globs.fits_name if globs.takes_files_in(folder) else lambda _: False
        try:
            files, subfolders = tree.listing(os.path.join(root, folder), wanted)
        except FileNotFoundError:
            if folder:  # it went while we looked
                continue
            raise
        prefix = folder and f"{folder}/"
        found.update((prefix + name, stamp) for name, stamp in files.items())
        folders += filter(globs.enters, (prefix + name for name in subfolders if name != "lost+found"))
    return found


class LocalTree:
    def kind(self, path: str) -> Kind | None:
        status = _status(path)
        return status and ("folder" if stat.S_ISDIR(status.st_mode) else "file")

    def listing(self, folder: str, wanted: Callable[[str], object]) -> Listing:
        files, subfolders = {}, []
        with os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    subfolders.append(entry.name)
                elif wanted(entry.name) and (stamp := stamp_of(entry.path)):
                    files[entry.name] = stamp
        return files, subfolders


def stamp_of(path: str) -> Stamp | None:
    """The ctime tells a file that was dropped again with its old size and mtime, and no one can set it."""
    status = _status(path)
    if status is None or not stat.S_ISREG(status.st_mode):
        return None
    access = status.st_mode ^ (status.st_nlink << 16) ^ (status.st_gid << 24) ^ (status.st_uid << 31)
    return Stamp(status.st_size, status.st_mtime, status.st_ctime, access)


def _status(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)
    except OSError as error:
        if error.errno in _ABSENT:
            return None
        raise
