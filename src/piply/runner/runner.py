"""The loop that takes owned runs to their end.

Each turn is one transaction: take in exits, end and admit runs, choose what starts next. Attempts start only
after the commit that records them, so none starts twice, whenever this process dies.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from piply.errors import StateError
from piply.runner import faults, limits
from piply.runner.active import ActiveRun
from piply.runner.bell import Bell
from piply.runner.ownership import Owner, controller_pid
from piply.runner.ready import Lane, Limit, ReadyQueue, Ticket
from piply.runner.router import Router
from piply.store import roster, runs, task_runs
from piply.store.database import Database
from piply.store.roster import Roster
from piply.store.runs import Run
from piply.store.task_runs import TaskRun
from piply.supervisor.protocol import Exit

SURVEY_INTERVAL = 1.0
"""Seconds between looks for what no commit announces: a dead owner, a pause that ran out."""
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
        self._bell = Bell()
        self._executor = Router(db.folder, self.wake, self._notice_workers)
        self._workers_changed = False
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
        self._queue = ReadyQueue(self._capacity)
        self._roster: Roster | None = None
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
        self._bell.wait(self._executor.descriptors(), seconds)

    def wake(self) -> None:
        """Safe from any thread, and from a signal handler."""
        self._bell.ring()

    def watch_workers(self) -> None:
        """Keep the record of the workers current, even while no task wants one."""
        self._executor.connect()

    def close(self) -> None:
        """Let go of the runs. Their tasks keep running, for the next owner."""
        self._executor.close()
        self.owner.release()
        self._bell.close()

    def _capacity(self, limit: Limit) -> float:
        if limit[0] == limits.QUEUE:
            return self._executor.connect().capacity(limit[1]) + self._room.get(limit, 0)
        return self._room.get(limit, math.inf)  # a pool that is no longer declared holds nothing back

    def _notice_workers(self) -> None:
        self._workers_changed = True
        self.wake()

    def _is_stale(self, now: float) -> bool:
        # A survey that is too far ahead means that the clock was set back.
        if self._db.changed_elsewhere() or self._workers_changed or self._survey_at > now + SURVEY_INTERVAL:
            self.survey_soon()
        return now >= self._survey_at

    def _decide(self, now: float) -> list[_Flight]:
        if self._is_stale(now):
            self._survey(now)
        for exit in self._exits:
            if flight := self._flights.pop(exit.key, None):
                self._queue.release(flight.active.run.number, _lane(flight))
                self._touched[flight.active.run.number] = flight.active
                with self._contained(flight.active.run, now):
                    flight.active.conclude(flight.task, exit, now)
        unsaved: dict[int, ActiveRun] = {}
        while self._touched:
            number, active = self._touched.popitem()
            unsaved[number] = active
            with self._contained(active.run, now):
                self._advance(active, now)
            if active.progress.finished:
                self._admit([active.run.pipeline_id, *active.definition.get("triggers_on_success", [])], now)
        starts = []
        while ticket := self._queue.take(now):
            unsaved[ticket.run] = self._runs[ticket.run]
            starts.append(self._begin(ticket, now))
        for number, active in unsaved.items():
            if number in self._runs:
                with self._contained(active.run, now):
                    active.save()
        if self.owner.reach != "all" and unsaved:
            self._db.announce("runs")  # a controller may be waiting for the slots that this freed
        return starts

    @contextmanager
    def _contained(self, run: Run, now: float) -> Iterator[None]:
        """Let a fault in one run end that run. Left to fail each turn, it would stop all the others."""
        try:
            yield
        except (StateError, OSError):
            raise  # the machine's trouble, which passes
        except Exception as error:
            self._drop(run.number)
            with self._db.transaction():
                faults.write_off(self._db, run, error, now)
            self.survey_soon()

    def _drop(self, number: int) -> None:
        self._runs.pop(number, None)
        self._touched.pop(number, None)
        self._queue.close_run(number)
        for key in [key for key, flight in self._flights.items() if flight.active.run.number == number]:
            self._queue.release(number, _lane(self._flights.pop(key)))
            self._executor.cancel(key)

    def _survey(self, now: float) -> None:
        """Catch up with what others have done to the store."""
        self.owner.inherit(self._db, self._wanted)
        self._wanted.clear()
        self._survey_at = now + SURVEY_INTERVAL
        self._sweep(now)
        self._survey_workers(now)
        self._room = limits.room(self._db, except_owner=self.owner.name)
        known = {active.run.id: active for active in self._runs.values()}
        for run_id, cancel_reason in runs.owned_and_running(self._db, self.owner.name).items():
            if active := known.get(run_id):
                active.run = active.run._replace(cancel_reason=cancel_reason)
                if active.progress.finished or (
                    active.reason_to_halt(now) and not active.progress.halt_reason
                ):
                    self._touched[active.run.number] = active
            else:
                with self._contained(run := runs.get(self._db, run_id), now):
                    self._take(run, now)
        self._admit(runs.pipelines_with_a_queue(self._db), now)
        for active in self._runs.values():
            self._survey_by(active.deadline, now)

    def _survey_workers(self, now: float) -> None:
        self._workers_changed = False
        remote, is_controller = self._executor.remote, self.owner.reach == "all"
        heard = remote.roster() if remote else Roster()
        if heard != self._roster and (is_controller or (remote and not controller_pid(self._db.folder))):
            roster.record(self._db, heard)
            self._roster = heard
            if is_controller:
                roster.report(self._db, heard, now)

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
                with self._contained(run, now):
                    self._take(run, now)
        self._survey_by(runs.next_delay_end(self._db, now), now)

    def _take(self, run: Run, now: float) -> None:
        active = self._runs[run.number] = self._touched[run.number] = ActiveRun(self._db, run, now)
        self._queue.open_run(run.number, limits.run_slots(active.definition))
        self._survey_by(active.deadline, now)
        by_place = defaultdict(list)
        for task in (task for task in active.progress.tasks if task.status == "running"):
            flight = self._flights[active.key(task)] = _Flight(active, task)
            self._queue.occupy(run.number, _lane(flight))
            by_place[task.place].append(task)
        for place in filter(None, by_place):
            self._executor.adopt([active.attempt(task) for task in by_place[place]], place)

    def _advance(self, active: ActiveRun, now: float) -> None:
        progress, number = active.progress, active.run.number
        if not progress.halt_reason and (reason := active.reason_to_halt(now)):
            self._queue.close_run(number)
            for task in progress.halt(reason, now):
                self._executor.cancel(active.key(task))
        for task in progress.take_ready():
            lane = _lane(_Flight(active, task))
            self._queue.add(Ticket(-task.priority, task.ready_at or now, number, task.position, lane), now)
        for unit in active.take_finished_groups():
            self._executor.dismiss(unit)
        if progress.finished:
            self._move_on(active, now)

    def _move_on(self, active: ActiveRun, now: float) -> None:
        number = active.run.number
        if active.next_stage(now):
            self._queue.reopen_run(number)
            self._touched[number] = active
        elif active.write_results(now):
            self._queue.close_run(number)
            del self._runs[number]
            active.save()  # a downstream run reads the outputs as it starts
            active.end(now)
        else:
            self.survey_soon()  # a huge run's results take several turns, so that no other run waits

    def _begin(self, ticket: Ticket, now: float) -> _Flight:
        active = self._runs[ticket.run]
        task = active.progress.tasks[ticket.position]
        place = self._executor.place(active.progress.nodes[task.position].task, active.unit(task))
        active.progress.begin(task, place, now)
        flight = self._flights[active.key(task)] = _Flight(active, task)
        return flight

    def _launch(self, starts: list[_Flight], now: float) -> None:
        for active, task in starts:
            if active.run.number in self._runs:
                time_left = active.deadline and active.deadline - now + _TIMEOUT_MARGIN
                with self._contained(active.run, now):
                    self._executor.start(active.attempt(task), str(task.place), time_left)


def _lane(flight: _Flight) -> Lane:
    return limits.lane(flight.active.progress.nodes[flight.task.position].task)
