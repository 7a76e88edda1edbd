"""Which source a resource belongs to, and so who may change or prune it.

Ownership follows files. A folder, a path inside it and a `piply.yaml` that includes it all
read the same files, so they never conflict.
"""

import os
from collections.abc import Collection, Iterable
from functools import cached_property

from piply.errors import ConflictError
from piply.manifest.resource import GIT_ROOT
from piply.operations.applying.snapshot import STREAM, Part, Snapshot
from piply.store import sources
from piply.store.folder import StateFolder
from piply.store.resources import Record


def is_in_git(file: str) -> bool:
    return file.partition("/")[0] == GIT_ROOT


def spoken(source: str) -> str:
    return "standard input" if source == STREAM else f"'{source}'"


class Area:
    """Some recorded paths, and all that lies beneath them."""

    def __init__(self, folder: StateFolder, roots: Iterable[str]) -> None:
        self._project = str(folder.project)
        self._roots = set(map(self._absolute, roots))

    def __contains__(self, recorded: str) -> bool:
        path = self._absolute(recorded)
        while path not in self._roots:
            path, name = os.path.split(path)
            if not name:
                return False
        return True

    def _absolute(self, recorded: str) -> str:
        if recorded == STREAM or is_in_git(recorded):
            return recorded
        return os.path.normpath(os.path.join(self._project, recorded))


class Watchers:
    """The sources that a live controller keeps in step."""

    def __init__(self, folder: StateFolder, known: sources.Roots) -> None:
        self._areas = {
            name: Area(folder, roots) for name, roots in known.items() if sources.is_watched(folder, name)
        }

    def of(self, record: Record) -> str | None:
        return next((name for name, area in self._areas.items() if record.file in area), None)

    def refuse(self, record: Record, what: str) -> None:
        if source := self.of(record):
            raise ConflictError(
                f"cannot {what} {record.key}: it belongs to {spoken(source)}, which the controller watches. "
                + _instead(record.file, what)
            )


def _instead(file: str, what: str) -> str:
    if not is_in_git(file):
        return f"Edit {file} instead."
    if what == "roll back":
        return "Push a `git revert` instead: `piply history` lists the commits."
    file = file.removeprefix(f"{GIT_ROOT}/")
    return f"Edit {file} and push instead: `piply diff --against REF` shows the effect first."


class Territory:
    """What a snapshot answers for, among all that is recorded."""

    def __init__(
        self, folder: StateFolder, snapshot: Snapshot, known: sources.Roots, in_use: Collection[str]
    ) -> None:
        self._folder = folder
        self._files = snapshot.documents
        self._known = known
        self._given = {part.source: part.roots for part in snapshot.parts}
        self.owners = {part.source: self._owner(part, in_use) for part in snapshot.parts}
        """The source that each part's resources are recorded under."""
        self._now = Area(folder, (root for roots in self._given.values() for root in roots))
        self._earlier = Area(folder, (root for name in self._given for root in known.get(name, ())))

    @cached_property
    def watchers(self) -> Watchers:
        return Watchers(self._folder, self._known)

    def holds(self, record: Record) -> bool:
        """Whether the snapshot has the last word on this resource."""
        if record.file == STREAM:
            return record.source in self._given
        if record.file in self._files:
            return True
        if record.file in self._now:
            # A file that is there but was not read is ignored. If it was applied by itself, it is not ours.
            is_ours = is_in_git(record.file) or record.source in self.owners.values()
            return is_ours or not os.path.lexists(self._folder.locate(record.file))
        was_included = record.source in self._given or record.file in self._earlier
        return was_included and not self._is_still_wanted(record)

    def _is_still_wanted(self, record: Record) -> bool:
        watcher = self.watchers.of(record)
        return (watcher is not None and watcher not in self._given) or record.file in self._included_by_others

    @cached_property
    def _included_by_others(self) -> Area:
        ours = {*self._given, *self.owners.values()}
        others = (
            roots[1:] for name, roots in self._known.items() if name not in ours and name not in self._now
        )
        return Area(self._folder, (root for roots in others for root in roots))

    def _owner(self, part: Part, in_use: Collection[str]) -> str:
        """A path inside a source belongs to it, unless it was a source of its own first."""
        owner = part.source
        if not part.roots or is_in_git(part.roots[0]):
            return owner
        outer = {} if owner in in_use else {name: self._known[name] for name in self._known if name in in_use}
        for name, roots in (outer | self._given).items():
            if owner in Area(self._folder, roots):
                owner = name
        return owner
