"""The loop that takes owned runs to their end.

Each turn is one transaction: take in exits, end and admit runs, choose what starts next. Attempts start only
after the commit that records them, so none starts twice, whenever this process dies.
"""

import math
import os
import select
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from piply.errors import InputError, NotFoundError
from piply.runner import limits
from piply.runner.active import ActiveRun
from piply.runner.executor import Executor
from piply.runner.local import LocalExecutor
from piply.runner.ownership import Owner
from piply.runner.ready import Limit, ReadyQueue, Ticket
from piply.store import runs, task_runs
from piply.store.database import Database
from piply.store.runs import Run
from piply.store.task_runs import TaskRun
from piply.supervisor.protocol import Exit

SURVEY_INTERVAL = 1.0
"""Seconds between looks for what no commit announces: a dead owner, a pause that ran out."""
POLL_INTERVAL = 0.05
_SWEEP_INTERVAL = 60.0
_TIMEOUT_MARGIN = 1.0  # lets a live owner, which can name the reason, enforce a run's timeout first


class _Flight(NamedTuple):
    active: ActiveRun
    task: TaskRun


class Runner:
    def __init__(self, db: Database, owner: Owner) -> None:
        self.owner = owner
        self.admitting = True
        self._db = db
        self._bell, self._button = os.pipe()
        os.set_blocking(self._bell, False)
        os.set_blocking(self._button, False)
        self._executor: Executor = LocalExecutor(db.folder, self.wake)
        self._exits: list[Exit] = []
        self._wanted: set[str] = set()
        self._room: dict[Limit, int] = {}
        self._swept_at = -math.inf
        self._forget()

    def _forget(self) -> None:
        """Drop all that the next turn can read from the store."""
        self._runs: dict[int, ActiveRun] = {}
        self._flights: dict[str, _Flight] = {}
        self._touched: dict[int, ActiveRun] = {}
        # A pool that is no longer declared holds nothing back.
        self._queue = ReadyQueue(lambda limit: self._room.get(limit, math.inf))
        self._survey_at = -math.inf

    @property
    def busy(self) -> bool:
        return bool(self._runs)

    @property
    def run_ids(self) -> list[str]:
        return [active.run.id for active in self._runs.values()]

    def claim(self, run_ids: Iterable[str]) -> None:
        """Take these runs at the next turn, unless a live process owns them."""
        self._wanted.update(run_ids)
        self.survey_soon()

    def survey_soon(self) -> None:
        """Look at the store at the next turn, for a change made on the runner's own connection."""
        self._survey_at = -math.inf

    def turn(self, now: float) -> float:
        """Do all that can be done now, and return when to come back at the latest."""
        self._exits += self._executor.poll()
        if self._exits or self._is_stale(now) or now >= (self._queue.next_delay_end() or math.inf):
            try:
                with self._db.transaction():
                    starts = self._decide(now)
                self._executor.acknowledge([exit.key for exit in self._exits])
                self._exits.clear()
                self._launch(starts, now)
            except BaseException:
                self._forget()  # memory may be ahead of the store; the exits are kept for the next turn
                raise
        self._executor.flush()
        return min(self._survey_at, self._queue.next_delay_end() or math.inf)

    def wait(self, seconds: float) -> None:
        """Sleep until an executor has news, someone calls `wake`, or the time is up."""
        poller = select.poll()
        for descriptor in [self._bell, *self._executor.descriptors()]:
            if descriptor is None:
                seconds = min(seconds, POLL_INTERVAL)
            else:
                poller.register(descriptor, select.POLLIN)
        if any(descriptor == self._bell for descriptor, _ in poller.poll(max(0.0, seconds) * 1000)):
            os.read(self._bell, 1 << 16)

    def wake(self) -> None:
        """Safe from any thread, and from a signal handler."""
        with suppress(OSError):
            os.write(self._button, b".")

    def close(self) -> None:
        """Let go of the runs. Their tasks keep running, for the next owner."""
        self._executor.close()
        self.owner.release()
        button, self._button = self._button, -1
        os.close(button)
        os.close(self._bell)

    def _is_stale(self, now: float) -> bool:
        # A survey that is too far ahead means that the clock was set back.
        if self._db.changed_elsewhere() or self._survey_at > now + SURVEY_INTERVAL:
            self.survey_soon()
        return now >= self._survey_at

    def _decide(self, now: float) -> list[_Flight]:
        if self._is_stale(now):
            self._survey(now)
        for exit in self._exits:
            if flight := self._flights.pop(exit.key, None):
                self._queue.release(flight.active.run.number, _lane(flight))
                flight.active.conclude(flight.task, exit, now)
                self._touched[flight.active.run.number] = flight.active
        unsaved: dict[int, ActiveRun] = {}
        while self._touched:
            number, active = self._touched.popitem()
            unsaved[number] = active
            self._advance(active, now)
        starts = []
        while ticket := self._queue.take(now):
            unsaved[ticket.run] = self._runs[ticket.run]
            starts.append(self._begin(ticket, now))
        for active in unsaved.values():
            active.save()
        if self.owner.reach != "all" and unsaved:
            self._db.announce("runs")  # a controller may be waiting for the slots that this freed
        return starts

    def _survey(self, now: float) -> None:
        """Catch up with what others have done to the store."""
        self.owner.inherit(self._db, self._wanted)
        self._wanted.clear()
        self._sweep(now)
        self._room = limits.room(self._db, except_owner=self.owner.name)
        known = {active.run.id: active for active in self._runs.values()}
        for run_id, cancel_reason in runs.owned_and_running(self._db, self.owner.name).items():
            if active := known.get(run_id):
                active.run = active.run._replace(cancel_reason=cancel_reason)
                if active.reason_to_halt(now) and not active.progress.halt_reason:
                    self._touched[active.run.number] = active
            else:
                self._take(runs.get(self._db, run_id), now)
        self._survey_at = now + SURVEY_INTERVAL
        self._admit(runs.pipelines_with_a_queue(self._db), now)
        for active in self._runs.values():
            self._survey_by(active.deadline, now)

    def _sweep(self, now: float) -> None:
        if abs(now - self._swept_at) > _SWEEP_INTERVAL:
            self._swept_at = now
            self._executor.sweep(task_runs.places_in_use(self._db))

    def _survey_by(self, instant: float | None, now: float) -> None:
        if instant is not None and instant > now:
            self._survey_at = min(self._survey_at, instant)

    def _admit(self, names: Iterable[str], now: float) -> None:
        if self.admitting:
            for run in self.owner.admit(self._db, names, now):
                self._take(run, now)
        self._survey_by(runs.next_delay_end(self._db, now), now)

    def _take(self, run: Run, now: float) -> None:
        try:
            active = ActiveRun(self._db, run, now)
        except (InputError, NotFoundError) as error:
            runs.end(self._db, run, now, "failed", str(error))
            self.survey_soon()
            return
        self._runs[run.number] = self._touched[run.number] = active
        self._queue.open_run(run.number, limits.run_slots(active.definition))
        self._survey_by(active.deadline, now)
        running = [task for task in active.progress.tasks if task.status == "running"]
        for task in running:
            flight = self._flights[active.key(task)] = _Flight(active, task)
            self._queue.occupy(run.number, _lane(flight))
        for place in {task.place for task in running if task.place}:
            self._executor.adopt([active.attempt(task) for task in running if task.place == place], place)

    def _advance(self, active: ActiveRun, now: float) -> None:
        progress, number = active.progress, active.run.number
        if not progress.halt_reason and (reason := active.reason_to_halt(now)):
            self._queue.close_run(number)
            for task in progress.halt(reason, now):
                self._executor.cancel(active.key(task))
        for task in progress.take_ready():
            lane = _lane(_Flight(active, task))
            self._queue.add(Ticket(-task.priority, task.ready_at or now, number, task.position, lane), now)
        if progress.finished:
            self._queue.close_run(number)
            del self._runs[number]
            active.save()  # a downstream run reads the outputs as it starts
            active.end(now)
            downstream = active.definition.get("triggers_on_success", [])
            self._admit([active.run.pipeline_id, *downstream], now)

    def _begin(self, ticket: Ticket, now: float) -> _Flight:
        active = self._runs[ticket.run]
        task = active.progress.tasks[ticket.position]
        active.progress.begin(task, self._executor.place(active.progress.nodes[task.position].task), now)
        flight = self._flights[active.key(task)] = _Flight(active, task)
        return flight

    def _launch(self, starts: list[_Flight], now: float) -> None:
        for active, task in starts:
            time_left = active.deadline and active.deadline - now + _TIMEOUT_MARGIN
            self._executor.start(active.attempt(task), str(task.place), time_left)


def _lane(flight: _Flight) -> tuple[Limit, ...]:
    return limits.lane(flight.active.progress.nodes[flight.task.position].task)
