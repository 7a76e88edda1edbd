"""Questions about the tasks of a run, and their outputs."""

import json
from collections.abc import Iterable, Mapping
from operator import attrgetter
from typing import Any

from piply.store.database import Database
from piply.store.events import storable
from piply.supervisor.protocol import Output


class TaskRun:
    """One task of one run. The runner changes it in place, and saves it."""

    # In the table's order. Not a dataclass: this is imported by every run, and made 50,000 times by some.
    __slots__ = (  # noqa: RUF023
        "position", "task_id", "priority", "pool", "queue", "status", "reason", "after_failure", "attempt",
        "serial", "change", "place", "ready_at", "started_at", "ended_at", "exit_code", "kept_from",
        "details", "earlier_attempts",
    )  # fmt: skip

    def __init__(
        self, position: int, task_id: str, priority: int, pool: str | None, queue: str | None = None
    ) -> None:
        self.position = position
        self.task_id = task_id
        self.priority = priority
        self.pool = pool
        self.queue = queue
        self.status = "pending"
        self.reason: str | None = None
        self.after_failure = False
        self.attempt = 0
        self.serial: int | None = None
        self.change = 0
        self.place: str | None = None
        self.ready_at: float | None = None
        self.started_at: float | None = None
        self.ended_at: float | None = None
        self.exit_code: int | None = None
        self.kept_from: str | None = None
        self.details: Mapping[str, Any] = {}
        self.earlier_attempts: list[dict[str, Any]] = []

    @property
    def succeeded(self) -> bool:
        return self.status in ("success", "up_to_date")

    @property
    def failed(self) -> bool:
        """As its dependents see it."""
        return self.after_failure or self.status in ("failed", "interrupted", "cancelled")

    @property
    def ended(self) -> bool:
        return self.status not in ("pending", "queued", "running")

    def this_attempt(self) -> dict[str, Any]:
        """In the shape of `earlier_attempts`."""
        names = ("attempt", "serial", "status", "reason", "ready_at", "started_at", "ended_at", "exit_code")
        return {name: getattr(self, name) for name in names}


def attempt_key(run_id: str, position: int, attempt: int) -> str:
    return f"{run_id}/{position}.{attempt}"


_plain_columns = attrgetter(*TaskRun.__slots__[:-2])
_SAVE = f"INSERT OR REPLACE INTO task_runs VALUES (?{', ?' * len(TaskRun.__slots__)})"


def save(db: Database, run_number: int, tasks: Iterable[TaskRun]) -> None:
    db.execute_many(
        _SAVE,
        [
            (run_number, *_plain_columns(task), _json(task.details), _json(task.earlier_attempts))
            for task in tasks
        ],
    )


def _json(value: object) -> str | None:
    return json.dumps(value) if value else None


def _task(row: tuple[Any, ...]) -> TaskRun:
    task = TaskRun(*row[1:5])
    for name, value in zip(TaskRun.__slots__[4:-2], row[5:-2], strict=True):
        setattr(task, name, value)
    if row[-2]:
        task.details = json.loads(row[-2])
    if row[-1]:
        task.earlier_attempts = json.loads(row[-1])
    return task


def of_run(db: Database, run_number: int, *, changed_after: int = -1, hooks: bool = False) -> list[TaskRun]:
    """In order of position. Hooks have negative ones."""
    rows = db.rows(
        "SELECT * FROM task_runs WHERE run = ? AND change > ? AND (position >= 0 OR ?)",
        [run_number, changed_after, hooks],
    )
    return list(map(_task, rows))


def find(db: Database, run_number: int, task_id: str) -> TaskRun | None:
    row = db.row(
        "SELECT * FROM task_runs WHERE run = ? AND task_id = ? ORDER BY position DESC", [run_number, task_id]
    )
    return _task(row) if row else None


def end_unfinished(db: Database, run_number: int, now: float, reason: str) -> None:
    db.execute(
        """UPDATE task_runs SET status = iif(status = 'running', 'interrupted', 'cancelled'), reason = ?2,
               ended_at = ?3, change = (SELECT max(change) + 1 FROM task_runs WHERE run = ?1)
           WHERE run = ?1 AND status IN ('pending', 'queued', 'running')""",
        [run_number, reason, now],
    )


def running_by_lane(
    db: Database, *, except_owner: str | None = None
) -> list[tuple[str | None, str | None, int]]:
    """How many tasks run in each pool and queue."""
    return db.rows(
        """SELECT pool, queue, count(*)
           FROM task_runs INDEXED BY running_tasks CROSS JOIN runs ON number = run
           WHERE task_runs.status = 'running' AND (?1 IS NULL OR owner IS NOT ?1) GROUP BY pool, queue""",
        [except_owner],
    )


def lanes(db: Database, owner: str | None, status: str) -> list[tuple[str, str | None, str | None]]:
    """The run, pool and queue of an owner's tasks that have this status."""
    return db.rows(
        """SELECT DISTINCT id, pool, queue FROM runs CROSS JOIN task_runs ON run = number
           WHERE runs.status = 'running' AND owner IS ? AND task_runs.status = ?""",
        [owner, status],
    )


_FOR_WORKERS = "task_runs INDEXED BY tasks_for_workers WHERE queue NOT NULL AND ended_at IS NULL"


def by_queue(db: Database) -> dict[tuple[str, str], int]:
    """How many unfinished tasks each queue has of each status."""
    rows = db.rows(f"SELECT queue, status, count(*) FROM {_FOR_WORKERS} GROUP BY queue, status")
    return {(queue, status): count for queue, status, count in rows}


def queues_awaited(db: Database, run_number: int) -> list[str]:
    return db.column(
        f"SELECT DISTINCT queue FROM {_FOR_WORKERS} AND status = 'queued' AND run = ?", [run_number]
    )


def places_on_workers(db: Database) -> list[str]:
    return db.column(f"SELECT place FROM {_FOR_WORKERS} AND status = 'running'")


def places_in_use(db: Database) -> list[str]:
    return db.column("SELECT DISTINCT place FROM task_runs WHERE status = 'running'")


def save_outputs(db: Database, run_number: int, outputs: Mapping[str, Output]) -> None:
    db.execute_many(
        "INSERT OR REPLACE INTO outputs VALUES (?, ?, ?, ?, ?, ?, ?)",
        [
            (run_number, task_id, text, pickle, file, shown and storable(shown), cut)
            for task_id, (text, pickle, file, shown, cut) in outputs.items()
        ],
    )


def outputs(db: Database, run_number: int, task_id: str | None = None) -> dict[str, Output]:
    rows = db.rows(
        f"""SELECT task_id, json, pickle, file, shown, cut FROM outputs
            WHERE run = ?1 AND {"?2 IS NULL" if task_id is None else "task_id = ?2"} ORDER BY rowid""",
        [run_number, task_id],
    )
    return {
        task_id: Output(text, pickle, file, shown, bool(cut))
        for task_id, text, pickle, file, shown, cut in rows
    }
