"""Pausing and resuming a pipeline, apart from what its manifest says."""

from typing_extensions import TypedDict

from piply.errors import InputError
from piply.manifest.units import parse_duration
from piply.operations.project import Project
from piply.operations.times import iso
from piply.runner import slots
from piply.runner.pausing import impose
from piply.store import events, pauses, pipelines
from piply.store.database import Database

_LONGEST = 100 * 365 * 86_400


class PauseState(TypedDict):
    pipeline_id: str
    paused: bool
    changed: bool
    reason: str | None
    until: str | None
    held_by: str | None
    """Why it would not start by itself, if it would not."""


def pause(
    project: Project, pipeline_id: str, reason: str | None = None, duration: str | None = None
) -> PauseState:
    """Pause a pipeline, until it is resumed or for a duration such as `2h`."""
    seconds = None if duration is None else _seconds(duration)
    db = project.db
    with db.transaction():
        now = project.clock()
        pipeline = pipelines.get(db, pipeline_id)
        is_paused = pipeline.operator_paused(now)
        reason = reason or (pipeline.pause_reason if is_paused else None)
        same = is_paused and (pipeline.pause_reason, pipeline.paused_until, seconds) == (reason, None, None)
        if not same:
            impose(db, pipeline_id, now, project.author, reason, seconds)
        return _state(db, pipeline_id, now, changed=not same)


def resume(project: Project, pipeline_id: str) -> PauseState:
    """Lift an operator's pause. One that the manifest declares stays."""
    db = project.db
    with db.transaction():
        now = project.clock()
        was_paused = pipelines.get(db, pipeline_id).operator_paused(now)
        if was_paused:
            _lift(db, pipeline_id, now, f"{project.author} resumed it")
        return _state(db, pipeline_id, now, changed=was_paused)


def lift_expired(db: Database, now: float) -> None:
    """Clear away the pauses that have run out, inside the caller's transaction."""
    for name in pauses.expired(db, now):
        _lift(db, name, now, "its pause ran out")


def _lift(db: Database, name: str, now: float, message: str) -> None:
    pauses.lift(db, name)
    slots.after_change(db, [name], now)
    events.record(db, now, f"pipeline/{name}", "Resumed", message)
    db.announce("runs")  # what waited may start


def _seconds(duration: str) -> float:
    seconds = parse_duration(duration)
    if not 0 < seconds <= _LONGEST:
        raise InputError(f"a pause lasts more than nothing and at most 100 years, not '{duration}'")
    return seconds


def _state(db: Database, name: str, now: float, *, changed: bool) -> PauseState:
    pipeline = pipelines.get(db, name)
    by_operator = pipeline.operator_paused(now)
    return {
        "pipeline_id": name,
        "paused": pipeline.paused(now),
        "changed": changed,
        "reason": pipeline.pause_reason if by_operator else None,
        "until": iso(pipeline.paused_until) if by_operator else None,
        "held_by": pipeline.hold(now),
    }
