"""Keeps the recorded state equal to watched paths.

Files change one at a time, so a single read may catch half of a change. Only a reading that has
been made twice is applied, and one that removes something must hold for two seconds.
"""

import math
import os
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from piply.controller.reconciler import Reconciler
from piply.controller.source_report import SourceReport
from piply.errors import ConflictError, InputError, ManifestError
from piply.manifest.files import Memory
from piply.operations import apply
from piply.operations.applying import transition
from piply.operations.applying.proposal import Options, Proposal
from piply.operations.applying.snapshot import STREAM, Snapshot, read_paths, work_tree_around
from piply.operations.project import Project
from piply.store import sources
from piply.store.doorbell import Topic

if TYPE_CHECKING:
    from piply.controller.watcher import Watcher

# Seconds for which reads must agree before piply...
BEFORE_APPLYING = 0.05
BEFORE_REJECTING = 0.5
BEFORE_REMOVING = 2.0
BEFORE_IGNORING_A_WRITER = 10.0

RESCAN = 10.0
"""And a second more for every 50 files, which keeps an idle controller idle."""
POLL = 1.0

_GIT_AT_WORK = ("index.lock", "rebase-merge", "rebase-apply")

Reading = Snapshot | str
"""The manifests, or why they cannot be read."""


class FolderSource(Reconciler):
    name = "folder"
    topics: Collection[Topic] = ()

    def __init__(self, project: Project, paths: Sequence[str | Path], config: Path | None = None) -> None:
        if STREAM in paths:
            raise InputError("standard input cannot be watched: `piply apply -f -` applies it once")
        self._project = project
        self._paths = list(dict.fromkeys(os.path.abspath(path) for path in [config, *paths] if path))
        self._names = [project.folder.record(Path(path)) for path in self._paths]
        self.report = SourceReport(project, ", ".join(self._names), "folder")
        self._held = ExitStack()
        self._watcher: Watcher | None = None
        self._watch_failed_at = -math.inf
        self._found: Collection[str] = ()
        self._reading: Reading | None = None
        self._memory = Memory()
        self._since = 0.0
        self._applied_onto: int | None = None
        self._is_decided = False

    def open(self, wake: Callable[[], None]) -> None:
        from piply.controller.watcher import Watcher

        with ExitStack() as held:
            for name in self._names:
                held.callback(sources.watch(self._project.db, name).release)
            self.report.begin()
            self._watcher = Watcher(self._paths, wake)
            held.callback(self._watcher.close)
            self._held = held.pop_all()

    def close(self) -> None:
        self._held.close()

    def catch_up(self) -> None:
        """Apply or reject what is there now, so that nothing fires on a revision from before the start."""
        self.open(wake=lambda: None)
        with self._held:
            deadline = time.monotonic() + BEFORE_IGNORING_A_WRITER
            while time.monotonic() < deadline:
                again = self.reconcile(self._project.clock())
                if self._is_decided:
                    return
                time.sleep(max(0, min(again - self._project.clock(), POLL)))

    def reconcile(self, now: float) -> float:
        if now < self._since:  # the clock was set back
            self._since = now
        found = self._found
        if (reading := self._read()) != self._reading:
            self._reading, self._since, self._applied_onto = reading, now, None
            if self._found != found or not isinstance(reading, Snapshot):
                self._watch(now)
            return now + BEFORE_APPLYING
        again = self._settle(now) if self._applied_onto != transition.writes(self._project.db) else None
        return again or now + self._watch(now)

    def _read(self) -> Reading:
        self._memory.begin()
        try:
            snapshot = read_paths(self._project.folder, self._paths, memory=self._memory)
        except ManifestError as error:
            return str(error)
        self._found = {*snapshot.documents, *(root for part in snapshot.parts for root in part.roots[1:])}
        return snapshot

    def _watch(self, now: float) -> float:
        """Bring the watches up to date, and return how soon to read again unprompted."""
        assert self._watcher
        if abs(now - self._watch_failed_at) < RESCAN:
            return POLL
        project = str(self._project.folder.project)
        try:
            is_new = self._watcher.follow(os.path.join(project, path) for path in self._found)
        except (FileNotFoundError, NotADirectoryError):
            return POLL
        except OSError as error:
            self._watch_failed_at = now
            self.report.trouble("WatchFailed", f"{error.strerror}; reading the files every second instead")
            return POLL
        self.report.trouble("WatchFailed", None)
        # What changed between the read and a new watch was not heard.
        return BEFORE_APPLYING if is_new else RESCAN + len(self._found) / 50

    def _settle(self, now: float) -> float | None:
        """Apply or reject the reading if it has held long enough. Return when to try again, if at all."""
        if now < self._since + BEFORE_APPLYING:
            return self._since + BEFORE_APPLYING
        if now < self._since + BEFORE_IGNORING_A_WRITER and self._is_being_written():
            return now + 2 * BEFORE_APPLYING
        if not isinstance(self._reading, Snapshot):
            return self._reject(str(self._reading), now, after=BEFORE_REMOVING)
        started = time.thread_time()
        try:
            proposal = apply.plan(self._project, self._reading, Options(implicit=True))
            if now < self._since + BEFORE_REMOVING and _removes_something(proposal):
                return self._since + BEFORE_REMOVING
            outcome = apply.apply_proposal(self._project, proposal)
        except (InputError, ConflictError) as error:
            return self._reject(str(error), now, after=BEFORE_REJECTING, cost=time.thread_time() - started)
        self.report.applied(outcome)
        self._applied_onto, self._is_decided = transition.writes(self._project.db), True
        return None

    def _reject(self, why: str, now: float, *, after: float, cost: float = 0) -> float:
        if now < self._since + after:
            return self._since + after
        self.report.rejected(why)
        self._is_decided = True
        # The cure may lie where nothing is watched: a script appears, or another source lets go of a name.
        return now + min(self._watch(now), max(POLL, 30 * cost))

    def _is_being_written(self) -> bool:
        assert self._watcher
        return self._watcher.has_open_writer(BEFORE_IGNORING_A_WRITER) or any(
            map(_git_is_at_work, self._paths)
        )


def _removes_something(proposal: Proposal) -> bool:
    """A resource, or a task or sensor, which is all that a half-written file may lack."""
    before, after = proposal.transition.before.records, proposal.transition.after
    return proposal.removes or any(
        (before[key].resource.spec.get(part) or {}).keys() - (after[key].resource.spec.get(part) or {}).keys()
        for key in proposal.transition.touched & before.keys()
        for part in ("tasks", "sensors")
    )


def _git_is_at_work(path: str) -> bool:
    if not (top := work_tree_around(path)):
        return False
    git = top / ".git"
    if git.is_file():  # a linked work tree, or a submodule
        git = git.parent / os.fsdecode(git.read_bytes()).removeprefix("gitdir:").strip()
    return any(os.path.exists(git / mark) for mark in _GIT_AT_WORK)
