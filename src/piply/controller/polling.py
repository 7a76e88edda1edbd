"""One sensor's rhythm: when it is polled, how long a poll may take, and what is done with its outcome.

Each poll has a thread of its own and never touches the state. Pacing is by the monotonic clock.
"""

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future

from piply.errors import StateError
from piply.manifest.units import format_duration
from piply.operations.project import Project
from piply.plan.definition import Definition
from piply.runner.submit import submit
from piply.sensors.poller import Outcome, Poller
from piply.sensors.source import Reading, Setting, interval, next_beat
from piply.store import events, pipelines, sensors
from piply.store.pipelines import Pipeline
from piply.tasks.host import Host

TIMEOUT = 60.0
LONGEST_BACKOFF = 60.0
"""Seconds, unless the interval itself is longer."""

_SHORTEST_REST = 0.02
_MOST_HUNG = 3


class Polling:
    def __init__(
        self,
        project: Project,
        host: Host,
        pipeline: Pipeline,
        definition: Definition,
        name: str,
        is_paused: bool,
        wake: Callable[[], None],
    ) -> None:
        self.subject = sensors.subject(pipeline.name, name)
        self._project = project
        self._host = host
        self._pipeline = pipeline
        self._definition = definition
        self._name = name
        self._spec = definition["sensors"][name]
        self._timeout: float = self._spec.get("timeout") or TIMEOUT
        # A paused sensor takes its baseline and then rests. Its news waits at the source.
        self._is_paused = is_paused
        self._wake = wake
        self._number = 0
        self._poller: Poller | None = None
        self._running: Future[Outcome] | None = None
        self._hung: list[Future[Outcome]] = []
        self._began = self._due = self._rested = 0.0
        self._is_wanted = False
        self._failures = 0
        self._may_be_in_trouble = True  # by an earlier controller's record

    def next_time(self) -> float:
        if self._running:
            return self._began + self._timeout
        return min(self._due, self._rested) if self._is_wanted else self._due

    def is_due(self, now: float) -> bool:
        return not self._running and self.next_time() <= now

    def began_after(self, instant: float) -> bool:
        return bool(self._running) and self._began > instant

    def start(self, now: float) -> None:
        self._hung = [poll for poll in self._hung if not poll.done()]
        if len(self._hung) >= _MOST_HUNG:  # a thread cannot be killed, so do not pile them up
            self._due, self._is_wanted = now + interval(self._spec), False
            return
        poller = self._poller = self._poller or self._load()
        running: Future[Outcome] = Future()
        running.add_done_callback(lambda _: self._wake())
        self._began, self._is_wanted = now, False

        def poll() -> None:
            running.set_result(poller.poll(only_baseline=self._is_paused))

        threading.Thread(target=poll, name=self.subject, daemon=True).start()
        self._running = running

    def collect(self, now: float) -> None:
        """Commit the outcome of a poll that has ended, or give up on one that is overdue."""
        if self._running is None:
            return
        if self._running.done():
            outcome, self._running = self._running.result(), None
        elif time.monotonic() >= self.next_time():
            self._hung.append(self._running)
            self.close()
            outcome = Outcome(
                failure=f"the poll took longer than its timeout of {format_duration(self._timeout)}"
            )
        else:
            return
        self._plan_next(outcome)
        try:
            self._commit(outcome, now)
        except BaseException:
            self.close()  # what it remembers is ahead of the record
            raise

    def close(self) -> None:
        """Drop the poller, and whatever it is reading. The next one starts from the record."""
        poller, running = self._poller, self._running
        self._poller = self._running = None
        if poller and running:
            running.add_done_callback(lambda _: poller.close())
        elif poller:
            poller.close()

    def _want(self) -> None:
        if not self._is_wanted:
            self._is_wanted = True
            self._wake()

    def _load(self) -> Poller:
        db = self._project.db
        state = sensors.state(db, self._pipeline.name, self._name)
        if state is None:
            raise StateError(f"{self.subject} is not on record: apply its pipeline again")
        self._number = state.number
        applied_at = self._pipeline.applied_at
        setting = Setting(
            self._definition, self._spec, self._timeout, state.declared_at, applied_at, self._want
        )
        seen = {} if self._is_paused else sensors.files(db, state.number)
        return Poller(self._host, self._name, setting, self._pipeline.commit_id, state, seen)

    def _plan_next(self, outcome: Outcome) -> None:
        now, every = time.monotonic(), interval(self._spec)
        # However often a folder changes, looking at it takes at most half of the time.
        self._rested = now + max(_SHORTEST_REST, min(now - self._began, 1))
        self._failures = self._failures + 1 if outcome.failure else 0
        if self._failures:
            self._due = now + min(every * 2 ** min(self._failures - 1, 20), max(every, LONGEST_BACKOFF))
        elif self._is_paused:
            self._due = math.inf
        elif outcome.reading and outcome.reading.again is not None:
            self._due = now + outcome.reading.again
        else:
            self._due = next_beat(now, every)

    def _commit(self, outcome: Outcome, now: float) -> None:
        db, reading = self._project.db, outcome.reading
        is_news = bool(reading and self._poller and _is_news(reading, self._poller.cursor))
        if not (is_news or outcome.failure or self._may_be_in_trouble):
            return
        with db.transaction():
            pipeline = pipelines.get(db, self._pipeline.name, pruned_too=True)
            if pipeline.definition != self._pipeline.definition or pipeline.pruned_at is not None:
                self.close()  # it was edited during the poll
                return
            if outcome.failure:
                events.raise_trouble(db, now, self.subject, sensors.FAILING, outcome.failure)
            elif reading:
                events.clear_trouble(db, now, self.subject, sensors.FAILING)
                self._record(pipeline, reading, outcome.new_location, now)
            else:
                sensors.forget_trouble(db, self.subject)
        self._may_be_in_trouble = bool(outcome.failure)
        if self._poller:
            self._poller.committed(outcome)

    def _record(self, pipeline: Pipeline, reading: Reading, new_location: str | None, now: float) -> None:
        db = self._project.db
        if new_location:
            sensors.start_over(db, self._number, new_location, now)
        if reading.ignored:
            events.record(
                db, now, self.subject, "SensorBaseline", f"took a baseline and ignored {reading.ignored}"
            )
        if reading.warning:
            events.record(db, now, self.subject, "CursorWentBack", reading.warning, warning=True)
        sensors.advance(db, self._number, reading.cursor, now if reading.events else None)
        sensors.update_files(db, self._number, reading.files)
        about = {"sensor_id": self._name, "sensor_type": self._spec["type"]}
        for values, context in reading.events:
            sensor = {"values": values, "context": {**context, **about}, "task_id": self._spec.get("task_id")}
            submit(db, pipeline, now, "sensor", sensor=sensor)


def _is_news(reading: Reading, cursor: object) -> bool:
    return bool(reading.events or reading.files or reading.ignored) or reading.cursor != cursor
