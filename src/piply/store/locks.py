"""Who is alive, proven by file locks: the kernel drops them however a process ends, and no pid is trusted."""

import fcntl
import os
import time
from contextlib import suppress
from pathlib import Path

from piply.errors import ConflictError, StateError
from piply.store.folder import StateFolder

CONTROLLER = "controller"


class Lock:
    """Holds a name until it is released or the process ends."""

    def __init__(self, folder: StateFolder, name: str) -> None:
        self.name = name
        self._folder = folder
        self._path = _path(folder, name)
        try:
            self._path.parent.mkdir(exist_ok=True)
            self._descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600)
            self._sign()
        except OSError as error:
            raise StateError(f"cannot write in {folder.path}: {error.strerror}") from error

    def _sign(self) -> None:
        try:
            if not self._take():
                pid = holder(self._folder, self.name)
                raise ConflictError(f"a {self.name} is already running on {self._folder.path} (pid {pid})")
            os.pwrite(self._descriptor, f"{os.getpid():<10}".encode(), 0)
        except BaseException:
            os.close(self._descriptor)
            raise

    def _take(self) -> bool:
        # Someone who only asks for the holder has the lock for an instant too.
        for _ in range(20):
            if _try(self._descriptor, fcntl.LOCK_EX):
                return True
            time.sleep(0.01)
        return False

    def ensure_in_place(self) -> None:
        """Without its file, others take the holder for dead, and take over what it is still doing."""
        self._folder.ensure_same(self._path, os.fstat(self._descriptor))

    def release(self, *, for_good: bool = False) -> None:
        """`for_good` removes the file, which is safe only for a name that no one will take again."""
        if for_good:
            with suppress(OSError):
                self._path.unlink()
        os.close(self._descriptor)


def holder(folder: StateFolder, name: str) -> int | None:
    """The pid of the live holder, if there is one."""
    try:
        with _path(folder, name).open("rb") as file:
            return None if _try(file.fileno(), fcntl.LOCK_SH) else int(file.read() or -1)
    except FileNotFoundError:
        return None


def other_holders(folder: StateFolder, own: Lock) -> list[int]:
    names = [path.name for path in _path(folder, own.name).parent.iterdir() if path.name != own.name]
    return [pid for name in names if (pid := holder(folder, name))]


def forget(folder: StateFolder, name: str) -> None:
    """Remove what a dead holder left of a name that no one will take again."""
    _path(folder, name).unlink(missing_ok=True)


def _path(folder: StateFolder, name: str) -> Path:
    return folder.path / "locks" / name


def _try(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
