"""A named pipe that wakes the controller. A lost ring only delays: reconcilers come back by themselves."""

import os
from collections.abc import Iterable
from contextlib import suppress
from typing import Literal

from piply.store.folder import StateFolder

Topic = Literal["runs", "run-ended", "pipelines", "events", "fetch", "stop"]


def ring(folder: StateFolder, topics: Iterable[Topic]) -> None:
    # No pipe, no reader and a full pipe all mean that there is no one to wake.
    with suppress(OSError):
        descriptor = os.open(folder.path / "doorbell", os.O_WRONLY | os.O_NONBLOCK)
        try:
            os.write(descriptor, "".join(f"{topic}\n" for topic in topics).encode())
        finally:
            os.close(descriptor)


class Doorbell:
    """The listening end."""

    def __init__(self, folder: StateFolder) -> None:
        path = folder.path / "doorbell"
        path.unlink(missing_ok=True)
        os.mkfifo(path, 0o600)
        # Being a writer too keeps the pipe from reading as ended between rings.
        self._descriptor = os.open(path, os.O_RDWR)

    def wait(self) -> set[str]:
        """Block until it rings, and return the topics."""
        return set(os.read(self._descriptor, 1 << 16).decode().split())

    def nudge(self) -> None:
        """End a `wait`, even if the pipe's name is gone."""
        os.write(self._descriptor, b"\n")

    def close(self) -> None:
        os.close(self._descriptor)
