"""Turns file events into wake-ups. They are only hints: what has changed is found by reading."""

import os
import sys
import time
from collections.abc import Callable, Collection, Iterable

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import BaseObserver

from piply.controller import watch_plan
from piply.controller.watch_plan import WatchPlan
from piply.manifest.walk import IGNORE_FILE, SUFFIXES

# The kernel is not even asked about reads.
_HEARD: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileModifiedEvent,
    events.FileClosedEvent,
    events.FileMovedEvent,
    events.FileDeletedEvent,
    events.DirCreatedEvent,
    events.DirMovedEvent,
    events.DirDeletedEvent,
    events.EventsLostEvent,
]
_NOTHING = WatchPlan(frozenset(), frozenset(), frozenset())


class Watcher(events.FileSystemEventHandler):
    def __init__(self, roots: Collection[str], wake: Callable[[], None]) -> None:
        self._roots = roots
        self._wake = wake
        self._plan = _NOTHING
        self._observer: BaseObserver | None = None
        self._lost_a_watch = False
        self._unclosed: dict[str, float] = {}

    def follow(self, found: Iterable[str]) -> bool:
        """Watch the roots and what was found in them, and say whether that took new watches.

        Raises OSError past the system's limits, and when a folder goes while it is looked at.
        """
        before, self._plan = self._plan, watch_plan.plan(self._roots, found)
        if self._observer and self._plan.watches == before.watches and not self._lost_a_watch:
            return False
        self._lost_a_watch = False
        observer = Observer()
        observer.start()
        try:
            for watch in self._plan.watches:
                observer.schedule(self, watch.folder, recursive=watch.recursive, event_filter=_HEARD)
        except OSError:
            observer.stop()
            self.close()
            raise
        self.close()
        self._observer = observer
        return True

    def close(self) -> None:
        if self._observer:
            self._observer.stop()
            self._observer = None

    def has_open_writer(self, within: float) -> bool:
        """Whether a manifest was changed in the last seconds and is not closed yet. Only Linux tells."""
        since = time.monotonic() - within
        return any(at > since and path in self._plan.landmarks for path, at in self._unclosed.copy().items())

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        paths = [os.fsdecode(path) for path in (event.src_path, event.dest_path) if path]
        self._note_writer(event, paths)
        # A folder that is made again can have the old one's inode, but not its watch.
        if event.is_directory and any(watch.folder in paths for watch in self._plan.watches):
            self._lost_a_watch = True
        if isinstance(event, events.EventsLostEvent) or any(self._matters(path, event) for path in paths):
            self._wake()

    def _note_writer(self, event: events.FileSystemEvent, paths: list[str]) -> None:
        for path in paths:
            if not isinstance(event, events.FileModifiedEvent | events.FileCreatedEvent):
                self._unclosed.pop(path, None)
            elif event.event_type == "modified" and sys.platform == "linux":
                self._unclosed[path] = time.monotonic()

    def _matters(self, path: str, event: events.FileSystemEvent) -> bool:
        if path in self._plan.landmarks:
            return True
        folder, name = os.path.split(path)
        # Any other file was passed over when it appeared, so what is written to it is data.
        is_new = event.event_type in ("created", "moved") and not name.startswith(".")
        at_home = folder in self._plan.homes
        if not (is_new or name == IGNORE_FILE) or not (at_home or self._is_in_a_tree(folder)):
            return False
        if event.is_directory:
            return at_home
        return name.lower().endswith((*SUFFIXES, IGNORE_FILE)) or os.path.isdir(path)  # or a link to a folder

    def _is_in_a_tree(self, folder: str) -> bool:
        trees = (os.path.join(watch.folder, "") for watch in self._plan.watches if watch.recursive)
        return any(f"{folder}/".startswith(tree) and "/." not in folder[len(tree) - 1 :] for tree in trees)
