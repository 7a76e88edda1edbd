"""Questions about schedules: how far each has come, and which slots did not run."""

from typing import NamedTuple

from piply.store.database import Database


class Cursor(NamedTuple):
    pipeline: str
    schedule: str
    hold: str | None
    held_until: float | None
    settled_until: float
    caught_up_to: float
    next_slot: float | None


class Missed(NamedTuple):
    pipeline: str
    first: float
    last: float
    slots: int
    paused: bool
    reason: str


def cursor(db: Database, pipeline: str) -> Cursor | None:
    row = db.row("SELECT * FROM schedules WHERE pipeline = ?", [pipeline])
    return Cursor(*row) if row else None


def due(db: Database, now: float) -> list[Cursor]:
    rows = db.rows("SELECT * FROM schedules WHERE next_slot <= ? ORDER BY next_slot DESC", [now])
    return list(map(Cursor._make, rows))


def settled_beyond(db: Database, instant: float) -> list[Cursor]:
    return list(map(Cursor._make, db.rows("SELECT * FROM schedules WHERE settled_until > ?", [instant])))


def save(db: Database, cursor: Cursor) -> None:
    db.execute("INSERT OR REPLACE INTO schedules VALUES (?, ?, ?, ?, ?, ?, ?)", cursor)


def forget(db: Database, pipeline: str) -> None:
    db.execute("DELETE FROM schedules WHERE pipeline = ?", [pipeline])


def earliest(db: Database) -> float | None:
    slot: float | None = db.value("SELECT min(next_slot) FROM schedules WHERE next_slot IS NOT NULL")
    return slot


def next_slots(db: Database) -> dict[str, float]:
    """The next slot of each pipeline that has one. It is in the past while no controller is up."""
    return dict(db.rows("SELECT pipeline, next_slot FROM schedules WHERE next_slot IS NOT NULL"))


def has_run(db: Database, pipeline: str, slot: float) -> bool:
    sql = "SELECT 1 FROM runs WHERE pipeline_id = ? AND scheduled_for = ? AND trigger = 'schedule'"
    return bool(db.value(sql, [pipeline, slot]))


def covering_run(db: Database, pipeline: str, slot: float, tenant: str | None) -> tuple[str, str] | None:
    """The id and status of a run, or a retry, that did a slot's work for a tenant or is about to."""
    row: tuple[str, str] | None = db.row(
        """SELECT id, status FROM runs INDEXED BY runs_by_slot
        WHERE pipeline_id = ? AND scheduled_for = ? AND tenant_id IS ?
            AND status IN ('success', 'queued', 'running') AND cancel_reason IS NULL
        ORDER BY number DESC LIMIT 1""",
        [pipeline, slot, tenant],
    )
    return row


def count_contenders(db: Database, pipeline: str) -> int:
    """The runs that hold or await a place, less those on their way out."""
    count: int = db.value(
        """SELECT count(*) FROM runs INDEXED BY active_runs
        WHERE ended_at IS NULL AND status IN ('queued', 'running') AND pipeline_id = ?
            AND cancel_reason IS NULL""",
        [pipeline],
    )
    return count


def active_slots(db: Database, pipeline: str, status: str, after: float) -> list[tuple[str, float]]:
    """The id and slot of each scheduled run in a status, oldest first."""
    return db.rows(
        """SELECT id, scheduled_for FROM runs INDEXED BY active_runs
        WHERE ended_at IS NULL AND status = ? AND pipeline_id = ?
            AND trigger = 'schedule' AND scheduled_for > ? AND cancel_reason IS NULL
        ORDER BY number""",
        [status, pipeline, after],
    )


def add_missed(db: Database, missed: Missed) -> None:
    db.execute("INSERT INTO missed_slots VALUES (NULL, ?, ?, ?, ?, ?, ?)", missed)


def extend_missed(db: Database, missed: Missed) -> None:
    """Add slots to the end of the pipeline's newest range."""
    db.execute(
        """UPDATE missed_slots SET last = ?, count = count + ?
        WHERE number = (SELECT max(number) FROM missed_slots WHERE pipeline = ?)""",
        [missed.last, missed.slots, missed.pipeline],
    )


def missed(db: Database, pipeline: str, limit: int) -> list[Missed]:
    """Newest first."""
    rows = db.rows(
        """SELECT pipeline, first, last, count, paused, reason FROM missed_slots
        WHERE pipeline = ? ORDER BY number DESC LIMIT ?""",
        [pipeline, limit],
    )
    return list(map(Missed._make, rows))
