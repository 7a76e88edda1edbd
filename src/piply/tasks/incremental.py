"""Lets a task with `products` run only when they are stale. It all happens on the machine that has them."""

from collections.abc import Iterator
from contextlib import contextmanager

from piply.errors import InputError, PiplyError
from piply.fresh.ledger import Ledger, Outlook
from piply.fresh.work import Work
from piply.supervisor.protocol import Exit, Job
from piply.tasks.attempt import Attempt
from piply.tasks.host import Host, HostScope
from piply.tasks.ingredients import Ingredients
from piply.tasks.prepare import Skip, prepare, scope_of, unmet_condition


class Incremental:
    """Every method reads files, so each may block. Safe to share between threads."""

    def __init__(self, host: Host, *, read_only: bool = False) -> None:
        self._host = host
        self._ledger = Ledger(host.folder.path, read_only=read_only)

    def close(self) -> None:
        self._ledger.close()

    def prepare(self, attempt: Attempt) -> Job | Skip | Exit:
        """As `prepare`, or an `up_to_date` exit. After a job, call `conclude` however it ends."""
        with self._scope(attempt) as scope:
            if skip := unmet_condition(attempt.task, scope):
                return skip
            verdict = self._ledger.judge(self._work(attempt, scope))
            if not (verdict.reasons or attempt.force):
                made = self._ledger.reuse(verdict, f"runs/{attempt.key}.pickle")
                details = {**made.details, "fresh": made.mark}
                return Exit(attempt.key, "up_to_date", output=made.output, details=details)
            job = prepare(attempt, self._host)
            if isinstance(job, Job):
                self._ledger.begin(attempt.key, verdict)
            return job

    def conclude(self, attempt: Attempt, exit: Exit, *, adopted: bool = False) -> Exit:
        """Raises PiplyError if a task succeeded without making a product."""
        if exit.status != "success":
            self._ledger.abandon(attempt.key, exit.status)
            return exit
        try:
            with self._scope(attempt) as scope:
                mark = self._ledger.finish(
                    attempt.key,
                    Ingredients(attempt, self._host, scope).products(self._ledger.digests),
                    exit.output,
                    {name: value for name, value in exit.details.items() if name.startswith("func_")},
                    unwatched_since=exit.ended_at if adopted else None,
                )
        except BaseException:
            self._ledger.abandon(attempt.key, "failed")
            raise
        return exit._replace(details={**exit.details, "fresh": mark})

    def outlook(self, attempt: Attempt) -> Outlook:
        """What `prepare` would find, without a change to anything."""
        with self._scope(attempt) as scope:
            outlook = self._ledger.outlook(self._work(attempt, scope))
            return outlook._replace(
                reasons=[*map(scope.mask, outlook.reasons)], diff=scope.mask(outlook.diff)
            )

    def _work(self, attempt: Attempt, scope: HostScope) -> Work:
        return Ingredients(attempt, self._host, scope).work(self._ledger.digests)

    @contextmanager
    def _scope(self, attempt: Attempt) -> Iterator[HostScope]:
        scope = scope_of(attempt, self._host)
        try:
            yield scope
        except (PiplyError, OSError) as error:
            raise InputError(scope.mask(str(error))) from None
