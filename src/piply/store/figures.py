"""Counts for metrics. None reads the tasks of a finished run."""

from typing import NamedTuple

from piply.store.database import Database


class Latest(NamedTuple):
    pipeline: str
    last_run_success: bool | None
    last_run_duration_seconds: float | None
    last_success_timestamp_seconds: float | None
    schedule_lateness_seconds: float | None


def runs_by_status(db: Database) -> dict[str, int]:
    return dict(db.rows("SELECT status, count FROM run_counts"))


def active_runs(db: Database) -> list[tuple[str, str, int]]:
    """Pipeline, status and count."""
    return db.rows(
        "SELECT pipeline_id, status, count(*) FROM runs WHERE ended_at IS NULL GROUP BY status, pipeline_id"
    )


def longest_queued_since(db: Database) -> float | None:
    since: float | None = db.value(
        "SELECT min(coalesce(not_before, created_at)) FROM runs WHERE status = 'queued'"
    )
    return since


def active_tasks(db: Database) -> list[tuple[str, str | None, int]]:
    """Status, pool and count."""
    return db.rows(
        """
        SELECT status, pool, count(*) FROM task_runs
        WHERE run IN (SELECT number FROM runs WHERE status = 'running')
            AND status IN ('pending', 'queued', 'running')
        GROUP BY status, pool
        """
    )


def latest(db: Database) -> list[Latest]:
    # The unary plus keeps SQLite on the pipeline's index, and off the one that holds every success.
    rows = db.rows(
        """
        SELECT name, finished.status = 'success', finished.ended_at - finished.started_at,
            (SELECT ended_at FROM runs WHERE pipeline_id = name AND +status = 'success'
             ORDER BY number DESC LIMIT 1),
            (SELECT started_at - scheduled_for FROM runs
             WHERE pipeline_id = name AND trigger = 'schedule' AND started_at IS NOT NULL
             ORDER BY scheduled_for DESC LIMIT 1)
        FROM pipelines LEFT JOIN runs AS finished ON finished.number = (
            SELECT number FROM runs
            WHERE pipeline_id = name AND +status IN ('success', 'failed', 'interrupted')
            ORDER BY number DESC LIMIT 1
        )
        WHERE pruned_at IS NULL
        """
    )
    return [Latest(*row) for row in rows]
