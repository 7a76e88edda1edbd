"""What each sensor is doing."""

from typing import Any, Literal

from typing_extensions import TypedDict

from piply.operations.project import Project
from piply.operations.times import iso
from piply.store import events, pipelines, sensors
from piply.store.pipelines import Pipeline

Status = Literal["pending", "watching", "failing", "paused", "disabled"]


class Sensor(TypedDict):
    id: str
    pipeline_id: str
    type: str
    status: Status
    """`pending` until a controller has taken its first baseline."""
    error: str | None
    failing_since: str | None
    cursor: Any
    baseline_at: str | None
    fired_at: str | None


def search(project: Project, pipeline_id: str | None = None) -> list[Sensor]:
    """List sensors, with their cursors and failures."""
    db, now = project.db, project.clock()
    found = []
    with db.snapshot():
        troubles = {trouble.subject: trouble for trouble in events.troubles(db)}
        for pipeline in [pipelines.get(db, pipeline_id)] if pipeline_id else sensors.owners(db):
            for name, spec in pipelines.definition(db, pipeline.definition).get("sensors", {}).items():
                state = sensors.state(db, pipeline.name, name) or sensors.State(
                    0, None, None, None, None, None
                )
                trouble = troubles.get(sensors.subject(pipeline.name, name))
                working: Status = "failing" if trouble else "watching" if state.location else "pending"
                found.append(
                    Sensor(
                        id=name,
                        pipeline_id=pipeline.name,
                        type=spec["type"],
                        status=_resting(pipeline, spec.get("enabled", True), now) or working,
                        error=trouble.message if trouble else None,
                        failing_since=iso(trouble.since) if trouble else None,
                        cursor=(state.cursor or {}).get("value"),
                        baseline_at=iso(state.baseline_at),
                        fired_at=iso(state.fired_at),
                    )
                )
    return found


def _resting(pipeline: Pipeline, enabled: bool, now: float) -> Status | None:
    if not (enabled and pipeline.enabled):
        return "disabled"
    return "paused" if pipeline.paused(now) else None
