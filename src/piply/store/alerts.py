"""The outbox of alerts, and each pipeline's streak of failures."""

from typing import NamedTuple

from piply.store import settings
from piply.store.database import Database

REASONS = frozenset(
    {"RunFailed", "RunRecovered", "AutoPaused", "SlotMissed", "SensorFailing", "RevisionRejected"}
)
"""The events that are also alerts."""


class Alert(NamedTuple):
    number: int
    time: float
    subject: str
    reason: str
    message: str
    pipeline: str | None
    target: int
    tries: int
    due_at: float


def enqueue(db: Database, now: float, subject: str, reason: str, message: str) -> None:
    kind, name, *_ = subject.split("/")
    pipeline = name if kind in ("pipeline", "sensor") else None
    db.execute_many(
        """INSERT INTO alerts (time, subject, reason, message, pipeline, target, due_at)
           VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?1)""",
        [(now, subject, reason, message, pipeline, target) for target in range(_targets(db, pipeline))],
    )


def _targets(db: Database, pipeline: str | None) -> int:
    if pipeline is None:
        return len(settings.get(db, settings.WORKSPACE).get("notify", []))
    sql = """SELECT json_array_length(body, '$.notify') FROM pipelines JOIN definitions ON digest = definition
             WHERE name = ?"""
    return db.value(sql, [pipeline]) or 0


def next_in_line(db: Database) -> Alert | None:
    """The soonest due of each target's oldest, so that a recovery never overtakes its failure."""
    row = db.row(
        """SELECT * FROM alerts WHERE number IN (SELECT min(number) FROM alerts GROUP BY pipeline, target)
           ORDER BY due_at, number LIMIT 1"""
    )
    return Alert(*row) if row else None


def postpone(db: Database, alert: Alert, due_at: float) -> bool:
    """Count a try. False if another process has just made that try."""
    sql = "UPDATE alerts SET tries = tries + 1, due_at = ? WHERE number = ? AND tries = ?"
    return bool(db.execute(sql, [due_at, alert.number, alert.tries]))


def remove(db: Database, alert: Alert) -> None:
    db.execute("DELETE FROM alerts WHERE number = ?", [alert.number])


def any_tried(db: Database) -> bool:
    return bool(db.value("SELECT 1 FROM alerts WHERE tries > 0 LIMIT 1"))


def extend_streak(db: Database, pipeline: str) -> tuple[int, int]:
    """Count a failure. Returns the failures in a row, and those since the last automatic pause."""
    counts: tuple[int, int] = db.row(
        """INSERT INTO streaks VALUES (?, 1, 1)
           ON CONFLICT DO UPDATE SET failures = failures + 1, since_auto_pause = since_auto_pause + 1
           RETURNING failures, since_auto_pause""",
        [pipeline],
    )
    return counts


def note_auto_pause(db: Database, pipeline: str) -> None:
    db.execute("UPDATE streaks SET since_auto_pause = 0 WHERE pipeline = ?", [pipeline])


def end_streak(db: Database, pipeline: str) -> int:
    """Returns how many failures it had."""
    return db.value("DELETE FROM streaks WHERE pipeline = ? RETURNING failures", [pipeline]) or 0
