"""Messages as length-prefixed frames, and getting bytes to a socket or the disk. Also runs on Python 3.9."""

from __future__ import annotations

import marshal
import os
from contextlib import suppress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

_HEADER = 8
_VERSION = 4  # Every interpreter that a function may run in reads this one.


def frame(message: Any) -> bytes:
    body = marshal.dumps(message, _VERSION)
    return len(body).to_bytes(_HEADER, "little") + body


def take(buffer: bytearray) -> Iterator[Any]:
    """Remove the whole messages from the front of `buffer`."""
    while len(buffer) >= (end := _HEADER + int.from_bytes(buffer[:_HEADER], "little")):
        message = marshal.loads(buffer[_HEADER:end])
        del buffer[:end]
        yield message


def receive(descriptor: int) -> Any:
    """Wait for a message that no other follows."""
    buffer = bytearray()
    while data := os.read(descriptor, 1 << 16):
        buffer += data
        for message in take(buffer):
            return message
    raise EOFError


def write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(descriptor, rest) :]


def sync_folder(folder: str) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    with suppress(OSError):  # Some file systems cannot.
        os.fsync(descriptor)
    os.close(descriptor)
