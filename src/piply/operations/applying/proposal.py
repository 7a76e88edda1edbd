"""What applying a snapshot would do: the desired state, checked together with all else that is recorded."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from piply.errors import ConflictError, ManifestError, Problem
from piply.manifest.resource import Fault, Resource
from piply.operations.applying import transition
from piply.operations.applying.ownership import Territory, spoken
from piply.operations.applying.snapshot import STREAM, Snapshot, read_paths
from piply.operations.applying.transition import Action, Recorded, Transition, pipeline_names
from piply.plan import definition
from piply.store import sources
from piply.store.folder import StateFolder
from piply.store.resources import Record, Records, key_of

MOST_PRUNED_FREELY = 5
_MOST_CONFLICTS_SHOWN = 20


class Options(NamedTuple):
    prune: bool = True
    force: bool = False
    take_over: bool = False
    if_revision: int | None = None
    implicit: bool = False
    """No one typed this apply. It may be empty, and unchanged pipelines' scripts are not looked for."""


class Proposal:
    """Building one raises every mistake and conflict. Only `refusal` is left for the caller to heed."""

    def __init__(self, folder: StateFolder, before: Recorded, snapshot: Snapshot, options: Options) -> None:
        if options.if_revision not in (None, before.revision):
            raise ConflictError(
                f"the state is at revision {before.revision}, not {options.if_revision}. "
                "Nothing was applied: run `piply diff` again."
            )
        self.snapshot = snapshot
        self._folder = folder
        self._before = before
        self.options = options
        in_use = {record.source for record in before.records.values()}
        self._territory = Territory(folder, snapshot, before.roots, in_use)
        self._held = {key for key, record in before.records.items() if self._territory.holds(record)}
        self._problems: list[Problem] = []
        self._faults: list[Fault] = []
        self._keys_by_file: dict[str, set[str]] = {}
        self._machine_dependent: set[str] = set()
        self.declared = self._declarations()
        self.transition = self._transition()
        self._check()

    @property
    def removes(self) -> bool:
        """Whether it prunes a resource."""
        return bool(self.transition.pruned)

    @property
    def actions(self) -> dict[str, Action]:
        """What happens to each resource that the snapshot declares or affects."""
        changes = self.transition.changes
        return {key: changes.get(key, "unchanged") for key in transition.in_order({*self.declared, *changes})}

    @property
    def refusal(self) -> str | None:
        """Why this needs `--force`."""
        if self.options.force:
            return None
        pruned, held = len(pipeline_names(self.transition.pruned)), len(pipeline_names(self._held))
        for part in self.snapshot.parts:
            is_empty = not any(self._keys_by_file[document.file] for document in part.documents)
            if is_empty and (self.removes or not self.options.implicit):
                loss = f", so applying it would prune {pruned:,} of {held:,} pipelines" if pruned else ""
                return (
                    f"{spoken(part.source)} is empty: it has no manifests{loss}. Use --force if you mean it."
                )
        if pruned > MOST_PRUNED_FREELY and pruned * 2 > held:
            return (
                f"this would prune {pruned:,} of the {held:,} pipelines from {self.snapshot.label}. "
                "Use --force if you mean it, or --no-prune to keep them."
            )
        return None

    def roots(self) -> sources.Roots:
        """The sources that now cover other paths than were recorded."""
        known = self._before.roots
        covered = {}
        for source, roots, _ in self.snapshot.parts:
            unpruned = [] if self.options.prune else known.get(source, [])
            covered[source] = list(dict.fromkeys([*roots, *unpruned]))
        return {source: roots for source, roots in covered.items() if roots and roots != known.get(source)}

    @cached_property
    def parsed_files(self) -> dict[str, str]:
        """The files whose recorded resources will be just their own, so that a digest can stand for them."""
        recorded = _by_file(self.transition.after)
        return {
            file: self.snapshot.digest(file)
            for file, keys in self._keys_by_file.items()
            if file != STREAM
            and file not in self._machine_dependent
            and keys == {record.key for record in recorded.get(file, ())}
        }

    def _declarations(self) -> Records:
        recorded = _by_file(self._before.records)
        declared: Records = {}
        for source, _, documents in self.snapshot.parts:
            owner = self._territory.owners[source]
            for file in (document.file for document in documents if document.file not in self._keys_by_file):
                if self._before.parsed_files.get(file) == self.snapshot.digest(file):
                    records = [record.owned_by(owner) for record in recorded.get(file, ())]
                else:
                    resources, problems = self.snapshot.parse(file)
                    records = [self._record(resource, owner) for resource in self._localized(file, resources)]
                    self._problems += problems
                self._keys_by_file[file] = {record.key for record in records}
                for record in records:
                    if (first := declared.setdefault(record.key, record)) is not record:
                        self._repeat(first, record)
        return declared

    def _localized(self, file: str, resources: list[Resource]) -> list[Resource]:
        if b"$" not in self.snapshot.documents[file].content:
            return resources
        from piply.operations.applying.localized import localized

        if (here := localized(resources, self._folder)) != resources:
            self._machine_dependent.add(file)
        return here

    def _record(self, resource: Resource, owner: str) -> Record:
        if definition.FOLDER_ANNOTATION not in resource.annotations:
            return Record.of(resource, owner)
        old = self._before.records.get(key_of(resource))
        from piply.operations.applying import exported

        new = Record.of(exported.restored(resource, old), owner)
        self._faults += exported.still_hidden(new.resource)
        # An exported copy that says nothing new is no rival of its original.
        is_foreign = old and old.key not in self._held and not self.options.take_over
        return old if old and is_foreign and exported.is_copy(new, old) else new

    def _repeat(self, first: Record, second: Record) -> None:
        faults = definition.resolve([first.resource, second.resource]).faults
        self._faults += (fault for fault in faults if not fault.path)

    def _transition(self) -> Transition:
        before = self._before
        kept = {
            key: record
            for key, record in before.records.items()
            if not (self.options.prune and key in self._held and record.source != STREAM)
        }
        checkout = self.snapshot.commit.id if self.snapshot.commit else before.checkout
        return Transition(before, kept | self.declared, checkout, self._take_overs())

    def _take_overs(self) -> list[str]:
        """The keys that change owner. Without `--take-over` they are conflicts."""
        contested = list(self._contested())
        for old, _ in contested:
            if self._territory.watchers.of(old) not in self._territory.owners:
                self._territory.watchers.refuse(old, "take over")
        if contested and not self.options.take_over:
            lines = [_conflict(old, new) for old, new in contested[:_MOST_CONFLICTS_SHOWN]]
            lines += [f"and {len(contested) - len(lines):,} more."] * (len(contested) > len(lines))
            raise ConflictError("\n".join([*lines, "Rename one, or move it with `piply apply --take-over`."]))
        return [old.key for old, _ in contested]

    def _contested(self) -> Iterator[tuple[Record, Record]]:
        on_disk: dict[str, set[str]] = {}
        for key, new in self.declared.items():
            old = self._before.records.get(key)
            if not old or old is new or key in self._held:
                continue
            if old.source == new.source and old.file not in on_disk:
                on_disk[old.file] = self._keys_on_disk(old.file)
            # Within one source it has moved, if the file that declared it no longer does.
            if old.source != new.source or key in on_disk[old.file]:
                yield old, new

    def _keys_on_disk(self, file: str) -> set[str]:
        try:
            resources, _ = read_paths(self._folder, [self._folder.locate(file)]).parse(file)
        except ManifestError:
            return set()
        return set(map(key_of, resources))

    def _check(self) -> None:
        is_new_commit = self.transition.checkout != self._before.checkout
        applied = self.declared if is_new_commit or not self.options.implicit else ()
        faults = self.transition.faults(self._folder, applied)
        if self._problems:
            faults = self._not_mere_echoes(faults)
        # Another stream's resources have the same file name, but their lines are not in this one.
        documents = {file: each for file, each in self.snapshot.documents.items() if file != STREAM}
        if all(each.key in self.declared for each in self.transition.after.values() if each.file == STREAM):
            documents = self.snapshot.documents
        transition.report([*self._faults, *faults], documents, self._problems)

    def _not_mere_echoes(self, faults: list[Fault]) -> list[Fault]:
        """Leave out what may be wrong only because a malformed resource is missing from the set."""
        broken = {problem.file for problem in self._problems} & self.snapshot.documents.keys()
        words = self._words(broken)
        # A single file keeps its Workspace unless none of it could be read.
        unread = self._words(file for file in broken if not self._keys_by_file[file])
        may_have_one = "Workspace" in words or not unread.isdisjoint(("version", "pipelines"))
        lost_workspace = may_have_one and not self.transition.resolved.surroundings.resource

        def is_echo(fault: Fault) -> bool:
            if fault.path[:1] in (("template",), ("triggers_on_success",)):
                return not words.isdisjoint(re.findall(r"named '([^']+)'", fault.message))
            return lost_workspace and "depends_on" not in fault.path

        return [fault for fault in faults if not is_echo(fault)]

    def _words(self, files: Iterable[str]) -> set[str]:
        text = b"\n".join(self.snapshot.documents[file].content for file in files)
        return set(re.findall(r"[\w.-]+", text.decode(errors="replace")))


def _by_file(records: Records) -> dict[str, list[Record]]:
    grouped: dict[str, list[Record]] = {}
    for record in records.values():
        grouped.setdefault(record.file, []).append(record)
    return grouped


def _conflict(old: Record, new: Record) -> str:
    return f"conflict: {new.key} is declared by {_place(new)}, but belongs to {_place(old)}."


def _place(record: Record) -> str:
    return spoken(record.source) + ("" if record.file == STREAM else f" ({record.file}:{record.line})")
