"""What happened (events), and what is wrong now (troubles). A subject is `KIND/NAME`."""

from typing import NamedTuple

from piply.store import alerts
from piply.store.database import Database


class Event(NamedTuple):
    number: int
    time: float
    subject: str
    type: str
    reason: str
    message: str


class Trouble(NamedTuple):
    subject: str
    reason: str
    message: str
    since: float


def record(
    db: Database, now: float, subject: str, reason: str, message: str, *, warning: bool = False
) -> None:
    db.execute(
        "INSERT INTO events (time, subject, type, reason, message) VALUES (?, ?, ?, ?, ?)",
        [now, subject, "Warning" if warning else "Normal", reason, storable(message)],
    )
    if reason in alerts.REASONS:
        alerts.enqueue(db, now, subject, reason, storable(message))
    db.announce("events")


def newest(db: Database, *, subject: str | None = None, before: int | None = None, limit: int) -> list[Event]:
    about = "subject = :subject" if subject else "TRUE"
    rows = db.rows(
        f"SELECT * FROM events WHERE {about} AND number < coalesce(:before, 1 << 62) "
        "ORDER BY number DESC LIMIT :limit",
        {"subject": subject, "before": before, "limit": limit},
    )
    return [Event(*row) for row in rows]


def raise_trouble(db: Database, now: float, subject: str, reason: str, message: str) -> None:
    """Keep a trouble current. Only its beginning is an event."""
    message = storable(message)
    key = [subject, reason]
    if not db.execute("UPDATE troubles SET message = ? WHERE subject = ? AND reason = ?", [message, *key]):
        db.execute("INSERT INTO troubles VALUES (?, ?, ?, ?)", [*key, message, now])
        record(db, now, subject, reason, message, warning=True)


def clear_trouble(db: Database, now: float, subject: str, reason: str) -> None:
    if db.execute("DELETE FROM troubles WHERE subject = ? AND reason = ?", [subject, reason]):
        record(db, now, subject, "Recovered", f"{reason} has cleared")


def troubles(db: Database) -> list[Trouble]:
    return [Trouble(*row) for row in db.rows("SELECT * FROM troubles ORDER BY since")]


def storable(text: str) -> str:
    """Spell out the bytes of a file name or a task's message that were not UTF-8."""
    return text.encode(errors="backslashreplace").decode()
