"""How a loop sleeps beside an executor."""

import os
import select
from collections.abc import Iterable
from contextlib import suppress

POLL_INTERVAL = 0.05


class Bell:
    def __init__(self) -> None:
        self._ear, self._button = os.pipe()
        os.set_blocking(self._ear, False)
        os.set_blocking(self._button, False)

    def ring(self) -> None:
        """Safe from any thread, and from a signal handler."""
        with suppress(OSError):
            os.write(self._button, b".")

    def wait(self, descriptors: Iterable[int | None], seconds: float) -> None:
        """Sleep until it rings, one of an executor's descriptors is readable, or the time is up."""
        poller = select.poll()
        for descriptor in [self._ear, *descriptors]:
            if descriptor is None:
                seconds = min(seconds, POLL_INTERVAL)
            else:
                poller.register(descriptor, select.POLLIN)
        if any(descriptor == self._ear for descriptor, _ in poller.poll(max(0.0, seconds) * 1000)):
            os.read(self._ear, 1 << 16)

    def close(self) -> None:
        button, self._button = self._button, -1
        os.close(button)
        os.close(self._ear)
