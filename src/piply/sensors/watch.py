"""Hears of changes under a local folder, so that a drop costs one `stat` and no wait for the next poll."""

import os
import threading
from collections.abc import Callable
from pathlib import Path

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import BaseObserver

from piply.sensors.globs import Globs

_HEARD: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileModifiedEvent,
    events.FileMovedEvent,
    events.FileDeletedEvent,
    events.DirCreatedEvent,
    events.DirMovedEvent,
    events.DirDeletedEvent,
    events.EventsLostEvent,
]
# Each watch is two threads. Sensors beyond these go by their interval.
_places = threading.Semaphore(128)


class Watch(events.FileSystemEventHandler):
    def __init__(self, root: str, globs: Globs, wake: Callable[[], None]) -> None:
        self._root = root
        self._real_root = Path(os.path.realpath(root))
        self._prefix = os.path.join(self._real_root, "")
        self._globs = globs
        self._wake = wake
        self._lock = threading.Lock()
        self._changed: set[str] | None = None
        self._identity = _identity(root)
        self._is_broken = False
        self._observer = self._observe()

    def fits(self, root: str, globs: Globs) -> bool:
        """Whether it still hears that folder, which may have been made again or mounted over."""
        same = (root, globs.arguments, _identity(root)) == (self._root, self._globs.arguments, self._identity)
        return same and not self._is_broken

    def take(self) -> set[str] | None:
        """The paths that changed since the last call, or None if any may have."""
        with self._lock:
            changed, self._changed = self._changed, set()
        return changed if self._observer else None

    def close(self) -> None:
        observer, self._observer = self._observer, None
        if observer:
            observer.stop()
            _places.release()

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        if isinstance(event, events.EventsLostEvent):
            self._note(None)
            return
        for path in map(os.fsdecode, filter(None, (event.src_path, event.dest_path))):
            name = path.removeprefix(self._prefix)
            if name == path or not name:
                if self._real_root.is_relative_to(path):
                    self._is_broken = True
                    self._note(None)
            elif event.is_directory:
                if self._globs.enters(name) or self._globs.matches(name):
                    self._note(None)
            elif self._globs.matches(name):
                self._note(name)

    def _note(self, name: str | None) -> None:
        with self._lock:
            if name is None:
                self._changed = None
            elif self._changed is not None:
                self._changed.add(name)
        self._wake()

    def _observe(self) -> BaseObserver | None:
        """Watches the nearest folder above, while the folder itself is missing."""
        if not _places.acquire(blocking=False):
            return None
        folder = next(filter(os.path.isdir, (self._real_root, *self._real_root.parents)))
        recursive = self._globs.is_deep and folder == self._real_root
        observer = Observer()
        try:
            observer.schedule(self, str(folder), recursive=recursive, event_filter=_HEARD)
            observer.start()
        except OSError:  # past the system's limit on watches: polling goes on
            _places.release()
            return None
        return observer


def _identity(folder: str) -> tuple[int, int] | None:
    try:
        status = os.stat(folder)
    except OSError:
        return None
    return status.st_dev, status.st_ino
