"""The step from the recorded state to a desired one: what changes, and what is wrong with it."""

import json
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, cached_property, partial
from typing import Literal, NamedTuple

from piply.errors import ManifestError, Problem
from piply.manifest.limits import MAX_COPIED
from piply.manifest.resource import Document, Fault, Resource
from piply.operations.applying.ownership import is_in_git
from piply.plan import definition
from piply.store import definitions, resources, revisions, settings, sources
from piply.store.database import Database
from piply.store.folder import StateFolder
from piply.store.resources import Record, Records

Action = Literal["created", "configured", "unchanged", "pruned"]

WRITES = "applies"
"""The setting that counts writes. Revisions do not: a move between files makes none."""


class Recorded(NamedTuple):
    """The state at one instant."""

    records: Records
    digests: dict[str, str]
    parsed_files: dict[str, str]
    roots: sources.Roots
    revision: int
    checkout: str | None
    writes: int


def writes(db: Database) -> int:
    count: int = settings.get(db, WRITES).get("count", 0)
    return count


def recorded(db: Database) -> Recorded:
    with db.snapshot():
        latest = revisions.latest(db)
        return Recorded(
            resources.current(db),
            definitions.digests(db),
            resources.parsed_files(db),
            sources.roots(db),
            latest.number if latest else 0,
            latest.checkout if latest else None,
            writes(db),
        )


def imagined(records: Records) -> Recorded:
    """A state that holds just these resources."""
    resolved = definition.resolve(record.resource for record in records.values())
    digests = {name: definition.digest(each) for name, each in resolved.definitions.items()}
    return Recorded(records, digests, {}, {}, 0, None, 0)


class Transition:
    """`diff` prints one and `apply` writes it, so they cannot disagree."""

    def __init__(
        self, before: Recorded, after: Records, checkout: str | None, taken_over: Iterable[str] = ()
    ) -> None:
        self.before = before
        self.after = after
        self.checkout = checkout if any(is_in_git(each.file) for each in after.values()) else None
        self.taken_over = set(taken_over)
        self.pruned = [key for key in before.records if key not in after]
        self.rewritten = [each for each in after.values() if _row(each) != _row(before.records.get(each.key))]
        """Every row to write, if only for a new line number."""
        self.touched = {
            each.key for each in self.rewritten if _row(each)[:2] != _row(before.records.get(each.key))[:2]
        }
        """The resources with a new body or file, which may alter a definition."""

    @cached_property
    def resources(self) -> list[Resource]:
        return [record.resource for record in self.after.values()]

    @cached_property
    def resolved(self) -> definition.Resolved:
        return definition.resolve(self.resources)

    @cached_property
    def digests(self) -> dict[str, str]:
        """Of each pipeline that is made from something touched. The others' cannot have changed."""
        if not (self.touched or self.pruned):
            return {}
        everything = any(key.startswith("workspace/") for key in (*self.touched, *self.pruned))
        return {
            name: definition.digest(each)
            for name, each in self.resolved.definitions.items()
            if everything
            or not self.touched.isdisjoint((f"pipeline/{name}", f"template/{each.get('template')}"))
        }

    @cached_property
    def changes(self) -> dict[str, Action]:
        """Only real changes: not comments, key order or a move that alters no path."""
        old = self.before.records
        redefined = [name for name, digest in self.digests.items() if digest != self.before.digests.get(name)]
        edited = [key for key in self.touched if key not in old or differ(old[key], self.after[key])]
        keys = {*edited, *self.taken_over, *(f"pipeline/{name}" for name in redefined)}
        actions: dict[str, Action] = {key: "configured" if key in old else "created" for key in keys}
        actions |= dict.fromkeys(self.pruned, "pruned")
        return {key: actions[key] for key in in_order(actions)}

    @property
    def is_revision(self) -> bool:
        return bool(self.changes) or self.checkout != self.before.checkout

    def faults(self, folder: StateFolder, applied: Iterable[str] = ()) -> list[Fault]:
        """What is wrong with the desired state. Scripts must exist for what is redefined or `applied`."""
        if self.touched and (fault := self._too_large()):
            return [fault]
        names = dict.fromkeys([*self.digests, *pipeline_names(applied)])
        if not (names or self.touched or self.pruned):
            return []
        from piply.plan import checks

        faults = list(self.resolved.faults)
        if self.touched or self.pruned:
            faults += checks.check(self.resources, self.resolved, self.digests)
        present: dict[str, bool] = {}
        for path, fault in checks.scripts(self.resources, self.resolved, names):
            if path not in present:
                present[path] = os.path.exists(folder.locate(path, self.checkout))
            if not present[path]:
                faults.append(fault)
        return faults + checks.queries(self.resolved, names, cache(partial(self._query, folder)))

    def _query(self, folder: StateFolder, path: str) -> str:
        from piply.tasks import sql

        try:
            return sql.read(folder.locate(path, self.checkout), path)
        except OSError:
            return ""  # Reported as a missing script, or by the machine that runs it.

    def _too_large(self) -> Fault | None:
        """Each pipeline is recorded whole, with a copy of its template and of the Workspace."""
        sizes = {key: len(each.body) for key, each in self.after.items() if not key.startswith("pipeline/")}
        if sum(sizes.values()) * len(self.after) <= MAX_COPIED:
            return None
        copies = Counter(f"template/{each.spec.get('template')}" for each in self.resources)
        copies.update({key: len(self.after) - len(sizes) for key in sizes if key.startswith("workspace/")})
        copied = {key: size * copies[key] for key, size in sizes.items()}
        if sum(copied.values()) <= MAX_COPIED:
            return None
        largest = max(copied, key=copied.__getitem__)
        message = f"this is copied into {copies[largest]:,} pipelines, which passes the limit of 1 GB in all."
        return Fault(self.after[largest].resource, (), message)


def report(
    faults: Sequence[Fault], documents: Mapping[str, Document], problems: Sequence[Problem] = ()
) -> None:
    """Raise every mistake at once, if there is any."""
    if faults or problems:
        from piply.manifest import reader

        raise ManifestError([*problems, *reader.locate(faults, documents)])


def pipeline_names(keys: Iterable[str]) -> list[str]:
    return [key.removeprefix("pipeline/") for key in keys if key.startswith("pipeline/")]


def in_order(keys: Iterable[str]) -> list[str]:
    """The Workspace, templates and then pipelines, each by name."""
    return sorted(keys, key=lambda key: ("wtp".index(key[0]), key))


def differ(old: Record, new: Record) -> bool:
    """In more than the order of keys, or the mark that `export` leaves."""
    return old.body != new.body and _canonical(old.resource) != _canonical(new.resource)


def _canonical(resource: Resource) -> str:
    annotations = resource.annotations | {definition.FOLDER_ANNOTATION: ""}
    return json.dumps([resource.kind, resource.labels, annotations, resource.spec], sort_keys=True)


def _row(record: Record | None) -> tuple[object, ...]:
    return (record.body, record.file, record.source, record.line) if record else ()
