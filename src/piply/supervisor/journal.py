"""A supervisor's files, in `supervisors/<id>/`: how it tells later owners what became of its tasks.

`lock` is held for as long as it lives, and gets its traceback if it crashes. `cancel` is a FIFO that
takes one key a line. `journal` holds `("exit", fields)` for each attempt whose end no owner has
committed yet and, once the owner is gone, `("sealed", keys)`: the attempts then still running.
No other attempt will ever start.
"""

from __future__ import annotations

import os
from contextlib import suppress

from piply.supervisor import wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

FOLDER = "supervisors"
LOCK = "lock"
CANCEL = "cancel"
JOURNAL = "journal"
_SLACK = 1 << 18


class Journal:
    def __init__(self, folder: str) -> None:
        self.behind = False
        """The disk refused a write, so the file lacks something."""
        self._folder = folder
        self._exits: dict[str, bytes] = {}
        self._seal = b""
        self._file: int | None = None
        self._forgotten = 0

    def is_empty(self) -> bool:
        return not self._exits

    def record(self, fields: dict[str, Any]) -> bytes:
        entry = self._exits[fields["key"]] = wire.frame(("exit", fields))
        if self._file is None or self.behind:
            self.rewrite()
            return entry
        try:
            wire.write_all(self._file, entry)
            if self._seal:
                os.fsync(self._file)
        except OSError:
            self.behind = True
        return entry

    def forget(self, keys: Iterable[str]) -> None:
        self._forgotten += sum(len(self._exits.pop(key, b"")) for key in keys)
        if self._forgotten > _SLACK and self._forgotten > sum(map(len, self._exits.values())):
            self.rewrite()

    def seal(self, running: Iterable[str]) -> None:
        self._seal = wire.frame(("sealed", list(running)))
        self.rewrite()

    def rewrite(self) -> None:
        try:
            self._replace()
        except OSError as error:
            # If the state folder was deleted, nobody is left to tell.
            self.behind = not isinstance(error, FileNotFoundError)
        else:
            self.behind, self._forgotten = False, 0

    def _replace(self) -> None:
        if self._file is not None:
            os.close(self._file)
            self._file = None
        path = f"{self._folder}/{JOURNAL}"
        self._file = os.open(f"{path}.new", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
        wire.write_all(self._file, b"".join([*self._exits.values(), self._seal]))
        if self._seal:
            os.fsync(self._file)
        os.replace(f"{path}.new", path)
        if self._seal:
            wire.sync_folder(self._folder)


class Reader:
    """Follows a journal, whether its supervisor lives or not."""

    def __init__(self, folder: str) -> None:
        self.exits: dict[str, dict[str, Any]] = {}
        self.running_at_seal: set[str] | None = None
        self._path = f"{folder}/{JOURNAL}"
        self._version: tuple[int, ...] = ()

    def refresh(self) -> None:
        with suppress(FileNotFoundError), open(self._path, "rb") as file:
            status = os.fstat(file.fileno())
            version = (status.st_ino, status.st_size, status.st_mtime_ns)
            if version != self._version:
                self._read(bytearray(file.read()))
                self._version = version

    def _read(self, buffer: bytearray) -> None:
        # A power cut can leave rubbish after the last synced entry.
        with suppress(EOFError, ValueError, TypeError):
            for kind, content in wire.take(buffer):
                if kind == "exit":
                    self.exits[content["key"]] = content
                else:
                    self.running_at_seal = set(content)


def remove(folder: str) -> None:
    with suppress(OSError):  # Another process is removing it too.
        for name in os.listdir(folder):
            os.unlink(f"{folder}/{name}")
        os.rmdir(folder)
