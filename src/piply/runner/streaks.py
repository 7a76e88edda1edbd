"""What a run's last word means for its pipeline: a first failure, a recovery, or one failure too many."""

from piply.store import alerts, events, pipelines
from piply.store.database import Database
from piply.store.runs import Run


def note_outcome(db: Database, run: Run, now: float) -> None:
    """Call it in the transaction that ends a whole run, unless another try follows."""
    subject = f"pipeline/{run.pipeline_id}"
    if run.status == "success":
        if failures := alerts.end_streak(db, run.pipeline_id):
            message = f"run {run.id} succeeded, after {failures} failed"
            events.record(db, now, subject, "RunRecovered", message)
    elif run.status != "cancelled":
        failures, unpaused = alerts.extend_streak(db, run.pipeline_id)
        if failures == 1:
            events.record(
                db, now, subject, "RunFailed", f"run {run.id} {run.status}: {run.reason}", warning=True
            )
        _pause_if_due(db, run, unpaused, now)


def _pause_if_due(db: Database, run: Run, failures: int, now: float) -> None:
    pipeline = pipelines.get(db, run.pipeline_id, pruned_too=True)
    limit = pipelines.definition(db, pipeline.definition).get("auto_pause_after")
    if not limit or failures < limit or pipeline.pruned_at is not None or pipeline.operator_paused(now):
        return
    from piply.runner.pausing import impose

    reason = f"{failures} runs in a row failed (auto_pause_after), the last with: {run.reason}"
    impose(db, pipeline.name, now, "piply", reason)
    alerts.note_auto_pause(db, pipeline.name)
    events.record(db, now, f"pipeline/{pipeline.name}", "AutoPaused", reason, warning=True)
