"""Carries a task's two output streams, masked, into its one log."""

from __future__ import annotations

import fcntl
import os
import sys
from contextlib import suppress

from piply.supervisor import wire
from piply.supervisor.masking import Masker

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from piply.supervisor.loop import Loop

_LOG_LIMIT = 1 << 30
_CUT_NOTE = b"\n[piply: the log is cut here, at its limit of 1 GB]\n"
_SMALL_READ = 1 << 16
_WIDE_PIPE = 1 << 20


def create(path: str, mode: int = 0o666) -> int:
    """Open one of an attempt's files for writing."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode)


class Log:
    """Made on the first output. What the disk refuses is dropped, so that the task carries on."""

    def __init__(self, path: str) -> None:
        self.error: str | None = None
        self._path = path
        self._file: int | None = None
        self._room = _LOG_LIMIT
        self._gap_note = b""

    def write(self, data: bytes) -> None:
        if not data or self._room < 0:
            return
        kept = data if len(data) <= self._room else data[: self._room] + _CUT_NOTE
        try:
            if self._file is None:
                self._file = create(self._path)
            wire.write_all(self._file, self._gap_note + kept)
        except OSError as error:
            self.error = f"part of the log is missing: {error.strerror}"
            self._gap_note = f"\n[piply: {self.error}]\n".encode()
        else:
            self._room -= len(data)
            self._gap_note = b""

    def close(self) -> None:
        if self._file is not None:
            with suppress(OSError):
                os.close(self._file)


class Stream:
    """The reading end of a pipe, which it owns."""

    def __init__(
        self,
        loop: Loop,
        descriptor: int,
        secrets: Sequence[str],
        write: Callable[[bytes], None],
        on_end: Callable[[], None],
    ) -> None:
        os.set_blocking(descriptor, False)
        self.closed = False
        self._loop = loop
        self._descriptor = descriptor
        self._masker = Masker(secrets)
        self._write = write
        self._on_end = on_end
        self._size = _SMALL_READ
        loop.on_readable(descriptor, self._on_readable)

    def close(self) -> None:
        """Take what the pipe holds now, without waiting for those that still have it open."""
        if not self.closed:
            self._read(_WIDE_PIPE)
            self._shut()

    def _on_readable(self) -> None:
        # One read a turn, so that a flood starves no other task.
        if self._read(self._size) == 0:
            self._shut()
            self._on_end()

    def _read(self, size: int) -> int | None:
        try:
            data = os.read(self._descriptor, size)
        except BlockingIOError:
            return None
        if data:
            self._write(self._masker.feed(data))
        if len(data) == self._size == _SMALL_READ:
            self._widen()
        return len(data)

    def _widen(self) -> None:
        self._size = _WIDE_PIPE // 4
        if sys.platform == "linux":
            with suppress(OSError):  # The user's quota of pipe memory is spent.
                fcntl.fcntl(self._descriptor, fcntl.F_SETPIPE_SZ, _WIDE_PIPE)

    def _shut(self) -> None:
        self.closed = True
        self._loop.close(self._descriptor)
        self._write(self._masker.feed(b"", final=True))
