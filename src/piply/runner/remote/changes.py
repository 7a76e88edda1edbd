"""Which files have changed in a folder, at a cost that grows with the changes and not with the folder.

watchdog tells of a change some time later. inotify, asked directly, has it before the writer's call returns,
so nothing that an ended task wrote is missed. Where there is no inotify, or too little, all files are listed.
"""

import ctypes
import os
import struct
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

_MODIFY, _ATTRIB, _CLOSE_WRITE, _MOVED_TO, _CREATE = 0x2, 0x4, 0x8, 0x80, 0x100
_DELETE_SELF, _MOVE_SELF, _OVERFLOW = 0x400, 0x800, 0x4000
_EVENTS = _MODIFY | _ATTRIB | _CLOSE_WRITE | _MOVED_TO | _CREATE | _DELETE_SELF | _MOVE_SELF
_HEAD = struct.Struct("iIII")


class Changes:
    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None)
        flags = os.O_NONBLOCK | os.O_CLOEXEC
        self._inotify = self._libc.inotify_init1(flags) if hasattr(self._libc, "inotify_init1") else -1
        self._folders: dict[int, tuple[str, str]] = {}  # by watch: its root, and its own path
        self._watches: defaultdict[str, set[int]] = defaultdict(set)
        self._changed: dict[str, set[str]] = {}  # for each root that is watched whole

    def take(self, root: str) -> list[str]:
        """At least those that changed since the last call. Links are not followed."""
        self._listen()
        paths, self._changed[root] = self._changed.get(root, {root}), set()
        return [file for path in paths for file in self._files(root, path)]

    def forget(self, root: str) -> None:
        self._changed.pop(root, None)
        for watch in self._watches.pop(root, ()):
            self._folders.pop(watch, None)
            self._libc.inotify_rm_watch(self._inotify, watch)

    def _files(self, root: str, path: str) -> Iterator[str]:
        if path != root and (os.path.islink(path) or not os.path.isdir(path)):
            yield path
            return
        self._watch(root, path)  # before it is listed, so that nothing falls between
        for parent, folders, names in os.walk(path):
            yield from (f"{parent}/{name}" for name in names)
            for folder in (f"{parent}/{name}" for name in folders):
                if not os.path.islink(folder):
                    self._watch(root, folder)

    def _watch(self, root: str, folder: str) -> None:
        watch = self._inotify
        if self._inotify >= 0:
            watch = self._libc.inotify_add_watch(self._inotify, os.fsencode(folder), _EVENTS)
        if watch < 0:
            self._changed.pop(root, None)
        else:
            self._folders[watch] = root, folder
            self._watches[root].add(watch)

    def _listen(self) -> None:
        with suppress(BlockingIOError):
            while self._inotify >= 0:
                events, offset = os.read(self._inotify, 1 << 16), 0
                while offset < len(events):
                    watch, mask, _, length = _HEAD.unpack_from(events, offset)
                    offset += _HEAD.size + length
                    self._note(watch, mask, os.fsdecode(events[offset - length : offset].rstrip(b"\0")))

    def _note(self, watch: int, mask: int, name: str) -> None:
        root, folder = self._folders.get(watch, ("", ""))
        if mask & _OVERFLOW:
            self._changed.clear()
        elif folder == root and mask & (_DELETE_SELF | _MOVE_SELF):
            self._changed.pop(root, None)
        elif name and root in self._changed:
            self._changed[root].add(f"{folder}/{name}")
