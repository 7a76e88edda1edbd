"""Keeps the recorded state equal to a git ref. A commit is whole, so nothing here waits to be sure."""

import math
import os
import re
from collections.abc import Callable, Collection

from piply.controller.reconciler import Reconciler
from piply.controller.source_report import SourceReport
from piply.errors import ConflictError, InputError, StateError
from piply.operations import apply
from piply.operations.applying import snapshot
from piply.operations.applying.proposal import Options
from piply.operations.project import Project
from piply.store import checkouts, git, locks, sources, syncs
from piply.store.doorbell import Topic

FORCE_LINE = "Piply-Prune: force"


class GitSource(Reconciler):
    name = "git"
    topics: Collection[Topic] = ("fetch", "run-ended")

    def __init__(
        self,
        project: Project,
        url: str,
        ref: str = "main",
        path: str = ".",
        interval: float = 30.0,
        *,
        longest_silence: float = git.LONGEST_SILENCE,
    ) -> None:
        git.check_ref(ref)
        self._path = os.path.normpath(path)
        if self._path.split("/")[0] in ("", ".."):
            raise InputError(
                f"'{path}' is not a path inside the repository: write it from the root, as `a/b`"
            )
        if interval <= 0:
            raise InputError("the interval between fetches must be more than 0")
        self._project = project
        self._url, self._ref, self._interval = url, ref, interval
        self._mirror = git.Mirror(project.folder, longest_silence=longest_silence)
        self.report = SourceReport(project, f"git:{git.without_credentials(url)}", "git", ref)
        self._lock: locks.Lock | None = None
        self._fetched_at = -math.inf
        self._requests_served = 0
        self._head: str | None = None
        self._applied: str | None = None

    def open(self, wake: Callable[[], None]) -> None:
        self.report.begin()
        self._mirror.prepare()
        self._lock = sources.watch(self._project.db, self.report.source)

    def close(self) -> None:
        if self._lock:
            self._lock.release()

    def reconcile(self, now: float) -> float:
        requests = syncs.fetch_requests(self._project.db)
        is_fresh = self._fetched_at <= now < self._fetched_at + self._interval
        if not is_fresh or requests != self._requests_served:
            self._sync()
            self._fetched_at, self._requests_served = self._project.clock(), requests
        checkouts.sweep(self._project.db, now, keep=self._head)
        return self._fetched_at + self._interval

    def _sync(self) -> None:
        try:
            commit = self._mirror.fetch(self._url, self._ref)
        except git.GitError as error:
            self.report.trouble("FetchFailed", f"cannot fetch {self._ref}: {error}")
            return
        self.report.trouble("FetchFailed", None)
        self._head = commit.id
        if commit.id == self._applied:
            return
        # Whatever comes of this one, a return to the last good commit is news again.
        self._applied = None
        try:
            self.report.applied(self._apply(commit), commit.id)
            self._applied = commit.id
        except (InputError, ConflictError, StateError) as error:
            self.report.rejected(str(error), commit.id)

    def _apply(self, commit: git.Commit) -> apply.Applied:
        folder = self._project.folder
        checkouts.ensure(folder, commit.id)
        cause = snapshot.Commit(commit.id, commit.author, commit.subject)
        manifests = snapshot.read_checkout(folder, self.report.source, cause, self._path)
        force = FORCE_LINE in commit.body.splitlines()
        proposal = apply.plan(self._project, manifests, Options(implicit=True, force=force))
        if proposal.refusal:
            why = re.sub(r" Use --force.*", "", proposal.refusal)
            raise ConflictError(
                f"{why} If you mean it, push a commit whose message has the line `{FORCE_LINE}`."
            )
        self._mirror.keep(commit.id)
        return apply.apply_proposal(self._project, proposal)
