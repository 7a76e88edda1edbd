"""The supervisor's one thread: descriptors, timers and child processes, each with a callback."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` only adds enums, at 5 ms of boot.
import os
import selectors
import time
from contextlib import suppress

from piply.supervisor import wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Callback = Callable[[], object]

_LONGEST_WAIT = 3600.0


class Loop:
    def __init__(self) -> None:
        self.children: dict[int, Callable[[int], None]] = {}
        """What to call with each child's exit code, which is negative for a signal."""
        self._selector = selectors.DefaultSelector()
        self._readers: dict[int, Callback] = {}
        self._writers: dict[int, Callback] = {}
        self._timers: dict[Callback, float] = {}
        self._signals, wake = os.pipe()
        os.set_blocking(wake, False)
        _signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        _signal.signal(_signal.SIGCHLD, lambda *_: None)
        self.on_readable(self._signals, self._reap)

    def on_readable(self, descriptor: int, callback: Callback | None) -> None:
        self._watch(self._readers, descriptor, callback)

    def on_writable(self, descriptor: int, callback: Callback | None) -> None:
        self._watch(self._writers, descriptor, callback)

    def close(self, descriptor: int) -> None:
        if self._events(descriptor):
            self._selector.unregister(descriptor)
            self._readers.pop(descriptor, None)
            self._writers.pop(descriptor, None)
        os.close(descriptor)

    def after(self, seconds: float, callback: Callback) -> None:
        """Set the callback's one timer."""
        self._timers[callback] = time.monotonic() + seconds

    def unschedule(self, callback: Callback) -> None:
        self._timers.pop(callback, None)

    def turn(self) -> None:
        """Callbacks must bear a false alarm: a descriptor can be closed and reused within a turn."""
        due = min(self._timers.values(), default=None)
        wait = None if due is None else min(due - time.monotonic(), _LONGEST_WAIT)
        for key, events in self._selector.select(wait):
            if events & selectors.EVENT_READ and key.fd in self._readers:
                self._readers[key.fd]()
            if events & selectors.EVENT_WRITE and key.fd in self._writers:
                self._writers[key.fd]()
        if due is not None and due <= (now := time.monotonic()):
            for callback in list(self._timers):
                if self._timers.get(callback, now + 1) <= now:
                    del self._timers[callback]
                    callback()

    def _events(self, descriptor: int) -> int:
        reads, writes = descriptor in self._readers, descriptor in self._writers
        return selectors.EVENT_READ * reads | selectors.EVENT_WRITE * writes

    def _watch(self, callbacks: dict[int, Callback], descriptor: int, callback: Callback | None) -> None:
        before = self._events(descriptor)
        if callback:
            callbacks[descriptor] = callback
        else:
            callbacks.pop(descriptor, None)
        events = self._events(descriptor)
        if events and not before:
            self._selector.register(descriptor, events)
        elif before and not events:
            self._selector.unregister(descriptor)
        elif events != before:
            self._selector.modify(descriptor, events)

    def _reap(self) -> None:
        os.read(self._signals, 4096)
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if callback := self.children.pop(ended[0], None):
                    callback(os.waitstatus_to_exitcode(ended[1]))


class Outlet:
    """Writes to a descriptor, which it owns, without ever waiting for the reader."""

    def __init__(self, loop: Loop, descriptor: int) -> None:
        os.set_blocking(descriptor, False)
        self.descriptor = descriptor
        self.closed = False
        self._loop = loop
        self._unsent = bytearray()

    def write(self, data: bytes) -> None:
        if not self.closed:
            self._unsent += data
            self._push()

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            self._loop.close(self.descriptor)

    def _push(self) -> None:
        try:
            del self._unsent[: os.write(self.descriptor, self._unsent)]
        except BlockingIOError:
            pass
        except OSError:  # The reader is gone.
            self._unsent.clear()
        self._loop.on_writable(self.descriptor, self._push if self._unsent else None)


class Channel(Outlet):
    """A socket that carries messages both ways. `handle` gets None when the other side has closed."""

    def __init__(self, loop: Loop, descriptor: int, handle: Callable[[Any], None]) -> None:
        super().__init__(loop, descriptor)
        self._handle = handle
        self._received = bytearray()
        loop.on_readable(descriptor, self.receive)

    def receive(self) -> bool:
        """Read once, and say whether anything came."""
        if self.closed:
            return False
        try:
            data = os.read(self.descriptor, 1 << 16)
        except BlockingIOError:
            return False
        except ConnectionError:
            data = b""
        self._received += data
        for message in wire.take(self._received):
            self._handle(message)
        if not data:
            self.close()
            self._handle(None)
        return bool(data)

    def drain(self) -> None:
        while self.receive():
            pass
