"""Turns each slot of a schedule into one run, or into a record of why not. Call inside a transaction."""

import json
import math
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import lru_cache
from operator import itemgetter

from piply.manifest.resource import Spec
from piply.plan import schedule
from piply.plan.schedule import Slots
from piply.runner import results
from piply.runner.submit import submit
from piply.store import events, locks, pipelines, runs, sensors, slots
from piply.store.database import Database
from piply.store.pipelines import Pipeline
from piply.store.slots import Cursor, Missed

LARGEST_CATCHUP = 50_000
"""Runs that `catchup: all` queues after one downtime. Older slots are missed."""

CLOCK_CORRECTION = 3 * 3600.0
"""Seconds. A clock that goes back further than this was wrong before, and is believed now."""

_BATCH = 200
_IN_FLIGHT = 1.0
_LATE = "the controller was not running, or the machine was asleep"


def fire_due(db: Database, now: float, on_time_since: float) -> None:
    """Settle the slots that are due. A long catch-up takes several calls, so that it delays no one."""
    allowance = _BATCH
    for cursor in slots.due(db, now):
        advance = _Advance(db, cursor, now)
        allowance -= advance.fire(on_time_since, max(allowance, 1)) - 1
        advance.save()


def rewind(db: Database, now: float) -> None:
    """Let schedules go on after the clock was far ahead. Slots that have a run still never fire again."""
    for cursor in slots.settled_beyond(db, now + CLOCK_CORRECTION):
        _Advance(db, cursor._replace(settled_until=now, caught_up_to=now), now).save()
        message = f"the clock went back from {_moment(cursor.settled_until)}; the schedule goes on from now"
        events.record(db, now, f"pipeline/{cursor.pipeline}", "ClockWentBack", message, warning=True)


def before_change(db: Database, names: Iterable[str], now: float) -> None:
    """Fire the slots that a live controller would have, had this change not taken the write lock first."""
    due = {cursor.pipeline: cursor for cursor in slots.due(db, now)}
    if not due or not locks.holder(db.folder, locks.CONTROLLER):
        return
    for cursor in filter(None, map(due.get, names)):
        if (cursor.next_slot or 0) >= now - _IN_FLIGHT:
            advance = _Advance(db, cursor, now)
            advance.fire(now - _IN_FLIGHT, _BATCH)
            advance.save()


def after_change(db: Database, names: Iterable[str], now: float) -> None:
    """Mark the moment from which a new schedule, pause or sensor counts. It starts nothing.

    Where none of them changed, the slots that are owed stay owed, for the next controller to catch up.
    """
    for name in names:
        pipeline = pipelines.find(db, name)
        if pipeline and pipeline.sensor_count and pipeline.enabled:
            sensors.declare(db, pipelines.definition(db, pipeline.definition), now)
        old = slots.cursor(db, name)
        new = pipeline and _fresh_cursor(pipeline, now)
        if old and not _close(db, old, new, now):
            continue
        if not new:
            slots.forget(db, name)
            continue
        if old:
            new = new._replace(settled_until=max(now, old.settled_until), caught_up_to=old.caught_up_to)
        _Advance(db, new, now).save()


def held_slots(cursor: Cursor, now: float) -> Missed | None:
    """What a pause has skipped since the cursor was last saved."""
    if cursor.hold is None:
        return None
    held = _between(cursor.schedule, cursor.settled_until, _end_of_hold(cursor, now))
    return Missed(cursor.pipeline, held[0], held[-1], len(held), True, cursor.hold) if held else None


def _end_of_hold(cursor: Cursor, now: float) -> float:
    return min(now, schedule.just_before(cursor.held_until or math.inf))


def _fresh_cursor(pipeline: Pipeline, now: float) -> Cursor | None:
    if not pipeline.schedule or pipeline.pruned_at is not None:
        return None
    hold = pipeline.hold(now)
    until = pipeline.paused_until if hold and pipeline.enabled and not pipeline.declared_paused else None
    return Cursor(pipeline.name, pipeline.schedule, hold, until, now, 0.0, None)


def _close(db: Database, old: Cursor, new: Cursor | None, now: float) -> bool:
    """Put on record what a cursor still owes, if the new one differs from it, and say whether it does."""
    advance = _Advance(db, old, now)
    advance.skip_held()
    if not new or json.loads(new.schedule) != advance.spec:
        cause = "the schedule was changed" if new else "the schedule was removed"
    elif (new.hold, new.held_until) != (advance.cursor.hold, advance.cursor.held_until):
        cause = f"then {new.hold}"
    else:
        advance.save()
        return False
    owed = advance.owed()
    advance.miss(owed, len(owed), f"{_LATE}, and {cause}")
    return True


class _Advance:
    """One schedule's cursor, on its way forward to `now`."""

    def __init__(self, db: Database, cursor: Cursor, now: float) -> None:
        self.db = db
        self.cursor = cursor
        self.now = now
        self.spec: Spec = json.loads(cursor.schedule)

    def save(self) -> None:
        cursor = self.cursor
        start = _end_of_hold(cursor, math.inf) if cursor.hold else cursor.settled_until
        slot = math.inf
        if start < schedule.HORIZON:
            slot = _after(cursor.schedule, max(start, cursor.settled_until))
        slots.save(self.db, cursor._replace(next_slot=slot if slot < math.inf else None))

    def owed(self) -> Slots:
        return _between(self.cursor.schedule, self.cursor.settled_until, self.now)

    def skip_held(self) -> None:
        if self.cursor.hold is None:
            return
        if held := held_slots(self.cursor, self.now):
            self._record(held)
        end = _end_of_hold(self.cursor, self.now)
        self._settle(end)
        if end < self.now:
            self.cursor = self.cursor._replace(hold=None, held_until=None)

    def fire(self, on_time_since: float, allowance: int) -> int:
        """Apply `catchup` to the late slots and `overlap` to an on-time one. Return how many it took on."""
        self.skip_held()
        owed = self.owed()
        if not owed:
            return 0
        pipeline = pipelines.get(self.db, self.cursor.pipeline)
        # Only the newest can be on time: a slot that the next one has overtaken is late.
        on_time = owed[-1] >= on_time_since
        late = len(owed) - on_time
        catchup = self.spec.get("catchup", "latest")
        kept = min(late, {"none": 0, "latest": int(not on_time), "all": LARGEST_CATCHUP}[catchup])
        rule = f"catch-up stops at {LARGEST_CATCHUP:,} runs" if catchup == "all" else f"catchup: {catchup}"
        self.miss(owed, late - kept, f"{_LATE} ({rule})")
        for index in range(late - kept, late)[:allowance]:
            self._queue(pipeline, owed[index])
            self.cursor = self.cursor._replace(caught_up_to=owed[index])
        if kept > allowance:
            return allowance
        if on_time:
            self._fire_on_time(pipeline, owed[-1])
        return kept + on_time

    def miss(self, owed: Slots, count: int, reason: str) -> None:
        """Give up the oldest of these slots."""
        if count:
            self._record(Missed(self.cursor.pipeline, owed[0], owed[count - 1], count, False, reason))
            self._settle(owed[count - 1])

    def _fire_on_time(self, pipeline: Pipeline, slot: float) -> None:
        excess = slots.count_contenders(self.db, pipeline.name) - pipeline.max_concurrent_runs
        if excess < 0 or slots.has_run(self.db, pipeline.name, slot):
            self._queue(pipeline, slot)
        elif self.spec.get("overlap") == "skip":
            self._miss_one(slot, "an earlier run was still active (overlap: skip)")
        else:
            self._make_way(pipeline, excess)
            self._queue(pipeline, slot)

    def _make_way(self, pipeline: Pipeline, excess: int) -> None:
        """End the scheduled runs that a new slot supersedes. `excess` runs were waiting for a place."""
        overlap = self.spec.get("overlap", "queue")
        waiting = slots.active_slots(self.db, pipeline.name, "queued", self.cursor.caught_up_to)
        if overlap == "queue":
            superseded = waiting[max(len(waiting) - excess, 0) :]
        else:
            # A lone catch-up run may be replaced too, or one that never ends would block the schedule.
            protected = self.cursor.caught_up_to if self.spec.get("catchup") == "all" else -math.inf
            running = slots.active_slots(self.db, pipeline.name, "running", protected)
            superseded = sorted([*running, *waiting], key=itemgetter(1))[: excess + 1]
        reason = f"a newer slot took its place (overlap: {overlap})"
        for run_id, slot in superseded:
            results.cancel(self.db, runs.get(self.db, run_id), self.now, reason)
            self._miss_one(slot, reason)

    def _queue(self, pipeline: Pipeline, slot: float) -> None:
        self._settle(slot)
        if not slots.has_run(self.db, pipeline.name, slot):
            submit(self.db, pipeline, self.now, "schedule", scheduled_for=slot)

    def _miss_one(self, slot: float, reason: str) -> None:
        self._record(Missed(self.cursor.pipeline, slot, slot, 1, False, reason))
        self._settle(slot)

    def _settle(self, instant: float) -> None:
        self.cursor = self.cursor._replace(settled_until=max(self.cursor.settled_until, instant))

    def _record(self, missed: Missed) -> None:
        """Slots in a row that are missed for one reason are one range, and one event."""
        for newest in slots.missed(self.db, missed.pipeline, limit=1):
            if newest.reason == missed.reason and _after(self.cursor.schedule, newest.last) == missed.first:
                slots.extend_missed(self.db, missed)
                return
        slots.add_missed(self.db, missed)
        if not missed.paused:
            message = f"{_name(missed)}: {missed.reason}"
            events.record(
                self.db, self.now, f"pipeline/{missed.pipeline}", "SlotMissed", message, warning=True
            )


# Pipelines that are due together mostly share a schedule, and so ask the same two questions.
@lru_cache(maxsize=256)
def _after(stored: str, instant: float) -> float:
    return schedule.after(json.loads(stored), instant)


@lru_cache(maxsize=16)
def _between(stored: str, start: float, end: float) -> Slots:
    return schedule.between(json.loads(stored), start, end)


def _name(missed: Missed) -> str:
    if missed.slots == 1:
        return f"missed the slot of {_moment(missed.first)}"
    return f"missed {missed.slots:,} slots from {_moment(missed.first)} to {_moment(missed.last)}"


def _moment(instant: float) -> str:
    return datetime.fromtimestamp(instant, UTC).isoformat(timespec="seconds")
