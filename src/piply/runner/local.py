"""The executor for this machine: attempts become jobs for a supervisor."""

import os
import threading
from collections import deque
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from piply.errors import PiplyError
from piply.manifest.resource import Spec
from piply.store.folder import StateFolder
from piply.supervisor.client import Supervisor, sweep
from piply.supervisor.protocol import Exit, Job
from piply.tasks.attempt import Attempt
from piply.tasks.host import Host
from piply.tasks.prepare import is_slow, prepare

if TYPE_CHECKING:
    from piply.tasks.incremental import Incremental

_VERDICT_SECONDS = 0.01
"""Most verdicts on products come sooner. Waiting lets them share a commit, and spares a fight for the GIL."""


class LocalExecutor:
    def __init__(self, folder: StateFolder, wake: Callable[[], None]) -> None:
        self._folder = folder
        self._host = Host(folder, dict(os.environ))
        self._wake = wake
        self._own = Supervisor.spawn(self._folder.path)
        self._supervisors = [self._own]
        self._lease: tuple[float, float] | None = None
        self._attempts: dict[str, Attempt] = {}
        self._preparing: dict[str, str] = {}  # key: place
        self._supervised: dict[str, Supervisor] = {}
        self._unjudged: deque[tuple[Attempt, float | None]] = deque()
        self._prepared: deque[Job | Exit] = deque()
        self._exits: deque[Exit] = deque()
        self._only_placed = 0
        self._incremental: Incremental | None = None
        self._opening = threading.Lock()

    def place(self, task: Spec, unit: str | None = None) -> str:
        if not self._own.alive:
            self._own = Supervisor.spawn(self._folder.path)
            self._supervisors.append(self._own)
            if self._lease:
                self._own.lease(*self._lease)
        self._only_placed += 1
        return self._own.id

    def lease(self, terminate_at: float, kill_at: float) -> None:
        """For a worker: attempts end by these monotonic times, or with this process, unless called again."""
        self._lease = terminate_at, kill_at
        self._own.lease(terminate_at, kill_at)

    def start(self, attempt: Attempt, place: str, time_left: float | None) -> None:
        self._only_placed -= 1
        self._attempts[attempt.key] = attempt
        self._preparing[attempt.key] = place
        if attempt.task.get("products"):
            self._unjudged.append((attempt, time_left))
        elif is_slow(attempt) or (attempt.commit and not (self._folder.checkouts / attempt.commit).is_dir()):
            self._in_background(lambda: self._prepared.append(self._prepare(attempt, time_left)))
        else:
            self._hand_over(self._prepare(attempt, time_left))

    def adopt(self, attempts: Sequence[Attempt], place: str) -> None:
        new = {attempt.key: attempt for attempt in attempts if attempt.key not in self._attempts}
        if not new:
            return
        if place == self._own.id and self._own.alive:
            # Committed by this very owner, which then failed before it could start them.
            self._exits.extend(Exit(key, "unstarted") for key in new)
        else:
            supervisor = Supervisor.adopt(self._folder.path, place, new.keys())
            self._supervisors.append(supervisor)
            self._supervised.update(dict.fromkeys(new, supervisor))
        self._attempts.update(new)
        self._wake()

    def cancel(self, key: str) -> None:
        if key in self._supervised:
            self._supervised[key].cancel(key)
        elif self._preparing.pop(key, None):
            self._report(Exit(key, "cancelled"))

    def dismiss(self, unit: str) -> None:
        self._own.dismiss(unit)

    def flush(self) -> None:
        for supervisor in self._supervisors:
            supervisor.flush()
        if self._unjudged:
            self._judge_together()

    def poll(self) -> list[Exit]:
        while self._prepared:
            self._hand_over(self._prepared.popleft())
        for supervisor in self._supervisors:
            for exit in supervisor.poll():
                self._finish(self._attempts[exit.key], exit, adopted=supervisor is not self._own)
        return [self._exits.popleft() for _ in range(len(self._exits))]

    def acknowledge(self, keys: Collection[str]) -> None:
        for key in keys:
            del self._attempts[key]
            if supervisor := self._supervised.pop(key, None):
                supervisor.acknowledge([key])
        if len(self._supervisors) > 1:
            self._let_go(keep={self._own, *self._supervised.values()})

    def sweep(self, in_use: Collection[str]) -> None:
        """Remove what is left of places that no running task of any owner names."""
        sweep(self._folder.path, in_use)

    def descriptors(self) -> list[int | None]:
        """What becomes readable when `poll` has news. None asks to be polled often."""
        return [supervisor.fileno() for supervisor in self._supervisors if supervisor.alive]

    def close(self) -> None:
        self._let_go(keep=())
        if self._incremental:
            self._incremental.close()

    def _let_go(self, keep: Collection[Supervisor]) -> None:
        for supervisor in self._supervisors:
            if supervisor not in keep:
                supervisor.flush()
                supervisor.close(owes_attempts=bool(self._only_placed or self._attempts))
        self._supervisors = [supervisor for supervisor in self._supervisors if supervisor in keep]

    def _prepare(self, attempt: Attempt, time_left: float | None) -> Job | Exit:
        try:
            if attempt.commit:
                from piply.store import checkouts

                checkouts.ensure(self._folder, attempt.commit)
            has_products = attempt.task.get("products")
            job = self._products().prepare(attempt) if has_products else prepare(attempt, self._host)
            if has_products and attempt.key not in self._preparing:
                self._products().conclude(attempt, Exit(attempt.key, "cancelled"))
        except Exception as error:  # a plugin's bug fails its task, not the runner
            return Exit(attempt.key, "failed", _words(error))
        if not isinstance(job, Job):
            return job if isinstance(job, Exit) else Exit(attempt.key, "skipped", job.reason)
        return job if time_left is None else job._replace(timeout=min(time_left, job.timeout or time_left))

    def _hand_over(self, job: Job | Exit) -> None:
        place = self._preparing.pop(job.key, None)
        if place is None:
            return  # cancelled while it was being prepared
        if isinstance(job, Exit):
            self._report(job)
        elif place != self._own.id or not self._own.alive:
            self._report(Exit(job.key, "unstarted"))
        else:
            self._supervised[job.key] = self._own
            self._own.start(job)

    def _judge_together(self) -> None:
        """One thread takes all that come quickly. Behind a slow one, each of the rest gets its own."""
        waiting, self._unjudged = self._unjudged, deque()

        def judge() -> None:
            with suppress(IndexError):
                while True:
                    self._prepared.append(self._prepare(*waiting.popleft()))
                    self._wake()

        self._in_background(judge, _VERDICT_SECONDS)
        for _ in range(len(waiting)):
            self._in_background(judge)

    def _products(self) -> "Incremental":
        with self._opening:
            if not self._incremental:
                from piply.tasks.incremental import Incremental

                self._incremental = Incremental(self._host)
            return self._incremental

    def _finish(self, attempt: Attempt, exit: Exit, *, adopted: bool) -> None:
        if (attempt.task.get("artifacts") or attempt.task.get("products")) and exit.status != "unstarted":
            self._in_background(lambda: self._exits.append(self._wind_up(attempt, exit, adopted)))
        else:
            self._exits.append(exit)

    def _wind_up(self, attempt: Attempt, exit: Exit, adopted: bool) -> Exit:
        if attempt.task.get("artifacts"):
            exit = self._keep_artifacts(attempt, exit)
        if not attempt.task.get("products"):
            return exit
        try:
            return self._products().conclude(attempt, exit, adopted=adopted)
        except Exception as error:
            return exit._replace(status="failed", reason=_words(error)) if exit.status == "success" else exit

    def _keep_artifacts(self, attempt: Attempt, exit: Exit) -> Exit:
        from piply.tasks import artifacts

        try:
            return exit._replace(details={**exit.details, "artifacts": artifacts.keep(attempt, self._host)})
        except Exception as error:
            reason = f"its artifacts could not be kept: {_words(error)}"
            return exit._replace(status="failed", reason=reason) if exit.status == "success" else exit

    def _report(self, exit: Exit) -> None:
        self._exits.append(exit)
        self._wake()

    def _in_background(self, work: Callable[[], None], patience: float = 0) -> None:
        def work_and_wake() -> None:
            work()
            self._wake()

        try:
            thread = threading.Thread(target=work_and_wake, daemon=True)
            thread.start()
            thread.join(patience)
        except RuntimeError:  # out of threads: late is better than an attempt without an exit
            work_and_wake()


def _words(error: Exception) -> str:
    return str(error) if isinstance(error, PiplyError | OSError) else f"{type(error).__name__}: {error}"
