"""Turns file events into wake-ups. They are only hints: what has changed is found by reading."""

import os
import sys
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
        self.being_written: set[str] = set()
        """Manifests that a program has changed and still has open. Only Linux tells."""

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

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        source, destination = os.fsdecode(event.src_path), os.fsdecode(event.dest_path)
        if isinstance(event, events.EventsLostEvent):
            self.being_written.clear()
        elif not any(self._matters(path, event) for path in (source, destination) if path):
            return
        if isinstance(event, events.FileModifiedEvent) and sys.platform == "linux":
            self.being_written.add(source)
        elif not isinstance(event, events.FileCreatedEvent):
            self.being_written -= {source, destination}
        # A folder that is made again can have the old one's inode, but not its watch.
        if event.is_directory and any(watch.folder == source for watch in self._plan.watches):
            self._lost_a_watch = True
        self._wake()

    def _matters(self, path: str, event: events.FileSystemEvent) -> bool:
        if path in self._plan.landmarks:
            return True
        folder, name = os.path.split(path)
        at_home = folder in self._plan.homes
        if not (at_home or self._is_in_a_tree(folder)) or (name.startswith(".") and name != IGNORE_FILE):
            return False
        if event.is_directory:
            return at_home
        if name.lower().endswith((*SUFFIXES, IGNORE_FILE)):
            return True
        return event.event_type in ("created", "moved") and os.path.isdir(path)  # a link

    def _is_in_a_tree(self, folder: str) -> bool:
        trees = (os.path.join(watch.folder, "") for watch in self._plan.watches if watch.recursive)
        return any(f"{folder}/".startswith(tree) and "/." not in folder[len(tree) - 1 :] for tree in trees)
