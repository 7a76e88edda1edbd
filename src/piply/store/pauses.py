"""An operator's pauses. They are read with their pipeline, in `pipelines`."""

from piply.store.database import Database


def put(
    db: Database, pipeline: str, reason: str | None, author: str, now: float, until: float | None
) -> None:
    db.execute("INSERT OR REPLACE INTO pauses VALUES (?, ?, ?, ?, ?)", [pipeline, reason, author, now, until])
    db.announce("pipelines")


def lift(db: Database, pipeline: str) -> None:
    db.execute("DELETE FROM pauses WHERE pipeline = ?", [pipeline])
    db.announce("pipelines")


def expired(db: Database, now: float) -> list[str]:
    return db.column("SELECT pipeline FROM pauses WHERE until IS NOT NULL AND until <= ?", [now])


def next_expiry(db: Database) -> float | None:
    until: float | None = db.value("SELECT min(until) FROM pauses WHERE until IS NOT NULL")
    return until
