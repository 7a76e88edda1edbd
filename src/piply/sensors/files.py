"""The `file_sensor` type: new, rewritten and re-dropped files, here or over SFTP."""

import glob
import math
import os
import time
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from typing import TYPE_CHECKING

from piply.errors import InputError
from piply.plan.definition import authored
from piply.plan.parameters import names_used
from piply.plan.usage import Text, reached
from piply.sensors import globs
from piply.sensors.globs import Globs
from piply.sensors.settling import Settling
from piply.sensors.source import (
    Cursor,
    Event,
    Reading,
    Setting,
    Source,
    counted,
    interval,
    is_remote,
    next_beat,
)
from piply.sensors.tree import LocalTree, Tree, scan, stamp_of
from piply.store.sensors import Stamp
from piply.tasks import queries
from piply.tasks.host import HostScope

if TYPE_CHECKING:
    from piply.sensors.watch import Watch

_RUNS_AT_ONCE = 500
_COMMAND_BYTES = 100_000
"""What `{sensor_files}` may take of a command, which the system limits to 128 KB."""
_SCAN_SHARE = 0.002
"""Unless `interval` is set, the share of one core that looking through a whole folder may take."""


class Files(Source):
    def __init__(self, setting: Setting, seen: dict[str, Stamp]) -> None:
        super().__init__(setting, seen)
        self._used = names_used(setting.definition)
        self._settling = Settling(self.spec.get("settle", 1.0))
        self._watch: Watch | None = None
        self._next_scan = 0.0
        self._root = ""
        self._globs = Globs(["*"])
        self._is_folder: bool | None = None
        self._changes: dict[str, Stamp | None] = {}

    def poll(self, scope: HostScope, cursor: Cursor | None) -> Reading:
        started = time.monotonic()
        # After a failure, the next poll looks at everything.
        scan_at, self._next_scan = self._next_scan, 0.0
        self._is_folder = cursor["is_folder"] if cursor else None
        if is_remote(self.spec | {"path": scope.text(self.spec["path"])}):
            found, looked_at = self._look_afar(scope)
        else:
            found, looked_at = self._look_here(scope, scan_at, started)
        self._changes = {}
        ignored = self._pass_over_existing(found, cursor)
        self._compare(found, looked_at)
        events = self._release(started) if cursor else []
        again = min(self._next_scan, self._settling.next_time() or math.inf) - time.monotonic()
        new_cursor = {"globs": self._globs.arguments, "is_folder": self._is_folder}
        return Reading(new_cursor, events, self._changes, ignored, again=again)

    def close(self) -> None:
        if self._watch:
            self._watch.close()

    def _look_afar(self, scope: HostScope) -> tuple[dict[str, Stamp], Iterable[str]]:
        from piply.sensors import sftp

        spec, path = sftp.address(self.spec, scope)
        with sftp.connect(spec, scope, self.setting.timeout) as tree:
            self._aim(tree, scope, "", path)
            found = scan(tree, self._root or ".", self._globs)
        self._next_scan = time.monotonic() + interval(spec)
        return found, {*found, *self.seen, *self._settling.names()}

    def _look_here(
        self, scope: HostScope, scan_at: float, now: float
    ) -> tuple[dict[str, Stamp], Iterable[str]]:
        """The files that are there, among those that it looked for."""
        if "${secret:" in self.spec["path"]:
            raise InputError("a local `path` cannot hold a secret, because runs record their files' paths")
        path = os.path.expanduser(scope.text(self.spec["path"]))
        project = os.path.join(scope.text("{project_root}"), "")
        # Brackets in the project folder's own name are no wildcard.
        base, path = (project, path[len(project) :]) if path.startswith(project) else (scope.base, path)
        self._aim(LocalTree(), scope, base, path)
        changed = self._listen()
        if changed is None or now >= scan_at:
            return self._scan_here()
        if (self._settling.next_time() or math.inf) <= now:
            changed.update(self._settling.names())
        found = {name: stamp for name in changed if (stamp := stamp_of(os.path.join(self._root, name)))}
        self._next_scan = scan_at
        return found, changed

    def _scan_here(self) -> tuple[dict[str, Stamp], Iterable[str]]:
        cost = time.thread_time()
        found = scan(LocalTree(), self._root, self._globs)
        cost = time.thread_time() - cost
        rest = 0 if "interval" in self.spec else cost / _SCAN_SHARE
        self._next_scan = next_beat(time.monotonic() + rest, interval(self.spec))
        # A share that is not mounted looks like an empty folder. Remembering too much is harmless,
        # because a file that is dropped again has a new ctime.
        return found, {*found, *(self.seen if found else ()), *self._settling.names()}

    def _listen(self) -> set[str] | None:
        from piply.sensors.watch import Watch

        if not (self._watch and self._watch.fits(self._root, self._globs)):
            self.close()
            self._watch = Watch(self._root, self._globs, self.setting.wake)
        return self._watch.take()

    def _aim(self, tree: Tree, scope: HostScope, base: str, path: str) -> None:
        """Read `path`, `pattern` and `recursive` as one folder and the globs below it."""
        start, levels = globs.split(path)
        root = os.path.normpath(os.path.join(base, start))
        pattern = scope.text(self.spec.get("pattern", "*"))
        recursive = [globs.ANY_DEPTH] if self.spec.get("recursive") else []
        kind = "folder" if levels else tree.kind(root)
        if kind:
            self._is_folder = kind == "folder"
        elif self._is_folder is None:
            # A folder that is missing is a failure, and a file that is missing has yet to come.
            self._is_folder = bool(recursive) or pattern != "*" or "." not in os.path.basename(path)
        if levels:
            self._root, self._globs = root, Globs([*levels[:-1], *recursive, levels[-1]], pattern)
        elif self._is_folder:
            self._root, self._globs = root, Globs([*recursive, *globs.levels_of(pattern)])
        else:
            self._root, self._globs = os.path.dirname(root), Globs([glob.escape(os.path.basename(root))])

    def _pass_over_existing(self, found: dict[str, Stamp], cursor: Cursor | None) -> str | None:
        """Take as seen what was there before the sensor was declared, or before its pattern grew."""
        if cursor and cursor["globs"] == self._globs.arguments:
            return None
        before = Globs(*cursor["globs"]) if cursor else None
        since = self.setting.applied_at if cursor else self.setting.declared_at or math.inf
        now = time.time()
        old = [
            name
            for name, stamp in found.items()
            if self.ignores_existing and not since < stamp.changed <= now and name not in self.seen
            if not (before and before.matches(name))
        ]
        for name in old:
            self._remember(name, found[name])
        return counted(len(old), "existing file")

    def _compare(self, found: dict[str, Stamp], looked_at: Iterable[str]) -> None:
        now = time.monotonic()
        for name in looked_at:
            stamp, known = found.get(name), self.seen.get(name)
            if stamp and stamp != known and not (known and _only_access_differs(known, stamp)):
                self._settling.note(name, stamp, now)
                continue
            self._settling.drop(name)
            if stamp != known:
                self._remember(name, stamp)

    def _release(self, now: float) -> list[Event]:
        settled = self._settling.settled(now)
        events = []
        for names in islice(self._batches(settled), _RUNS_AT_ONCE):
            for name in names:
                self._settling.drop(name)
                self._remember(name, settled[name])
            events.append(_event([os.path.join(self._root, name) for name in names]))
        return events

    def _batches(self, names: Collection[str]) -> Iterator[list[str]]:
        """The files of each run."""
        used = self._used.union(self._used_in_queries() if len(names) > 1 else ())
        room = _COMMAND_BYTES if "sensor_files" in used else math.inf
        if not used.isdisjoint(("sensor_file", "sensor_file_name")):
            room = 0
        batch: list[str] = []
        size = 0
        for name in names:
            # Each word also costs its quotes and its variable.
            size += (word := len(os.fsencode(self._root + name)) + 24)
            if batch and size > room:
                yield batch
                batch, size = [], word
            batch.append(name)
        if batch:
            yield batch

    def _used_in_queries(self) -> Iterator[str]:
        """The names in the pipeline's `.sql` files, as they are now."""
        definition = self.setting.definition
        for _, text in queries.texts(definition, self.setting.locate):
            if text is None:
                yield "sensor_file"  # One run for each file passes none over.
            else:
                yield from reached(Text((), text, "sql"), authored(definition))

    def _remember(self, name: str, stamp: Stamp | None) -> None:
        self._changes[name] = stamp
        if stamp:
            self.seen[name] = stamp
        else:
            del self.seen[name]


def _only_access_differs(old: Stamp, new: Stamp) -> bool:
    """`chmod`, `chown` and `ln` move the ctime too, and are no news."""
    return (old.size, old.modified) == (new.size, new.modified) and old.access != new.access


def _event(paths: list[str]) -> Event:
    values: dict[str, str | list[str]] = {
        "sensor_file": paths[0],
        "sensor_file_name": os.path.basename(paths[0]),
        "sensor_files": paths,
        "sensor_file_count": str(len(paths)),
    }
    return Event(values, {"new_files": paths, "file_count": len(paths)})
