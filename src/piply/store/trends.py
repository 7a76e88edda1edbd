"""Questions about history as a whole. Each reads a bounded part of it, however long it is."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from piply.store.database import Database
from piply.store.runs import Run

_QUARTER = 900


class Outcome(NamedTuple):
    run: int
    task_id: str
    status: str
    duration: float | None


class Recent(NamedTuple):
    pipeline_id: str
    id: str
    status: str
    created_at: float
    duration: float | None


def activity(db: Database, start: int, hours: int) -> list[tuple[int, int, int]]:
    """For each hour from `start` in which runs ended: its index, how many ended, and how many failed."""
    return db.rows(
        """SELECT (quarter - ?1) / 4 AS hour, sum(ended), sum(failed) FROM activity
           WHERE quarter >= ?1 AND quarter < ?1 + ?2 * 4 GROUP BY hour""",
        [start // _QUARTER, hours],
    )


def recent(db: Database, pipeline_ids: Sequence[str], limit: int) -> list[Recent]:
    """The last runs of each of these pipelines, oldest first."""
    rows = db.rows(
        """SELECT pipeline_id, runs.id, status, created_at, max(0, ended_at - started_at)
           FROM json_each(?) AS wanted CROSS JOIN runs ON number IN (
               SELECT number FROM runs WHERE pipeline_id = wanted.value ORDER BY number DESC LIMIT ?
           ) ORDER BY number""",
        [json.dumps(pipeline_ids), limit],
    )
    return list(map(Recent._make, rows))


def task_counts(db: Database, run_ids: Sequence[str]) -> list[tuple[str, str, int]]:
    """How many tasks each of these runs has of each status."""
    return db.rows(
        """SELECT id, task_runs.status, count(*) FROM runs CROSS JOIN task_runs ON run = number
           WHERE id IN (SELECT value FROM json_each(?)) AND position >= 0 GROUP BY id, task_runs.status""",
        [json.dumps(run_ids)],
    )


def pipelines_running(db: Database) -> list[str]:
    return db.column(
        "SELECT pipeline_id FROM runs INDEXED BY active_runs WHERE ended_at IS NULL AND status = 'running'"
    )


def outcomes(db: Database, run_numbers: Sequence[int]) -> list[Outcome]:
    """How each task of these runs fared, newest run first."""
    rows = db.rows(
        """SELECT run, task_id, status, max(0, ended_at - started_at) FROM task_runs
           WHERE run IN (SELECT value FROM json_each(?)) AND position >= 0 ORDER BY run DESC, position""",
        [json.dumps(run_numbers)],
    )
    return list(map(Outcome._make, rows))


def last_success_before(db: Database, run: Run) -> Run | None:
    row = db.row(
        """SELECT * FROM runs INDEXED BY runs_by_pipeline
           WHERE pipeline_id = ? AND number < ? AND status = 'success' ORDER BY number DESC LIMIT 1""",
        [run.pipeline_id, run.number],
    )
    return Run._make(row) if row else None
