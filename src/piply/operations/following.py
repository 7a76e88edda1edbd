"""Waiting for runs, with their retries and downstream runs; and executing them when no controller will."""

import time
from collections.abc import Callable, Generator, Iterable, Iterator

from piply.operations.project import Project
from piply.operations.runs import RunProgress, RunSummary
from piply.runner.ownership import Owner, Reach, controller_pid
from piply.runner.runner import Runner
from piply.store import alerts

_GLANCE = 0.05
_AT_ONCE = 64
"""How many runs of a long backfill are looked at in one pass. They start oldest first."""


class Family:
    """Some runs and all that follows from them."""

    def __init__(self, run_ids: Iterable[str], fetch: Callable[[str, int], RunProgress]) -> None:
        self.runs: dict[str, RunSummary] = {}
        self.awaited = dict.fromkeys(run_ids, -1)
        self._fetch = fetch
        self._next_try: dict[str | None, str] = {}

    def look(self) -> Iterator[RunProgress]:
        for run_id in list(self.awaited)[:_AT_ONCE]:
            news = self._fetch(run_id, self.awaited[run_id])
            self.runs[run_id], self.awaited[run_id] = news["run"], news["cursor"]
            self._next_try[news["run"]["retry_of"]] = run_id
            if news["run"]["ended_at"] or news["held"]:
                del self.awaited[run_id]
                self.awaited.update(
                    {follower: -1 for follower in news["followers"] if follower not in self.runs}
                )
            yield news

    def last_try(self, run_id: str) -> RunSummary:
        while run_id in self._next_try:
            run_id = self._next_try[run_id]
        return self.runs[run_id]

    def failures(self) -> list[RunSummary]:
        """The runs whose last try ended badly."""
        ended = [run for run in self.runs.values() if run["ended_at"] and run["id"] not in self._next_try]
        return [run for run in ended if run["status"] != "success"]


class StandIn:
    """Owns runs for as long as someone waits for them and no controller is up."""

    def __init__(self, project: Project | None, reach: Reach = "orphans") -> None:
        """Without a project the controller is a remote one, and there is nothing to do but wait."""
        self._project = project
        self._reach: Reach = reach
        self.runner: Runner | None = None

    def follow(self, family: Family) -> Generator[RunProgress, None, None]:
        """Yield the family's news until none of it is awaited."""
        cost = 0.0
        try:
            while family.awaited:
                # Looking at a huge run is costly, and must not slow it down.
                self._work(list(family.awaited), max(_GLANCE, 10 * cost))
                began = time.thread_time()
                yield from family.look()
                cost = time.thread_time() - began
        finally:
            if self.runner:
                self.runner.close()
        if self._project and self.runner and alerts.next_in_line(self._project.db):
            from piply.operations.alerts import deliver_due

            deliver_due(self._project)  # once; what fails waits for the next owner

    def _work(self, awaited: list[str], seconds: float) -> None:
        project = self._project
        if project and not controller_pid(project.folder):
            # Claiming all of a long backfill again at each pass would cost more than running it.
            wanted = awaited[:_AT_ONCE] if self.runner else awaited
            self.runner = self.runner or Runner(project.db, Owner(project.folder, self._reach))
            self.runner.claim(wanted)
        if not (project and self.runner):
            time.sleep(seconds)
            return
        self.runner.survey_soon()  # a cancel from this process is on the runner's own connection
        end = time.monotonic() + seconds
        while True:
            was_busy = self.runner.busy
            again = self.runner.turn(project.clock())
            if (left := end - time.monotonic()) <= 0 or (was_busy and not self.runner.busy):
                return
            self.runner.wait(min(left, again - project.clock()))
