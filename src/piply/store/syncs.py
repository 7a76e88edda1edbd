"""The last attempt and the last success of each source that the controller follows."""

from collections.abc import Collection
from typing import Literal, NamedTuple

from piply.store import settings
from piply.store.database import Database

Kind = Literal["folder", "git"]

_FETCH_REQUESTS = "fetch-requests"


class Sync(NamedTuple):
    source: str
    kind: Kind
    ref: str | None
    attempted_at: float | None
    attempted_commit: str | None
    error: str | None
    applied_at: float | None
    applied_revision: int | None
    applied_commit: str | None


def current(db: Database) -> list[Sync]:
    return [Sync(*row) for row in db.rows("SELECT * FROM syncs ORDER BY source")]


def begin(db: Database, source: str, kind: Kind, ref: str | None) -> None:
    db.execute(
        "INSERT INTO syncs (source, kind, ref) VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET ref = excluded.ref",
        [source, kind, ref],
    )


def attempted(db: Database, source: str, now: float, commit: str | None, error: str | None) -> None:
    db.execute(
        "UPDATE syncs SET attempted_at = ?, attempted_commit = ?, error = ? WHERE source = ?",
        [now, commit, error, source],
    )


def applied(db: Database, source: str, now: float, commit: str | None, revision: int) -> None:
    attempted(db, source, now, commit, None)
    db.execute(
        "UPDATE syncs SET applied_at = ?, applied_commit = ?, applied_revision = ? WHERE source = ?",
        [now, commit, revision, source],
    )


def keep_only(db: Database, sources: Collection[str]) -> None:
    """Forget the sources of an earlier controller, and their troubles, which nothing would clear."""
    gone = [[sync.source] for sync in current(db) if sync.source not in sources]
    db.execute_many("DELETE FROM syncs WHERE source = ?", gone)
    db.execute_many("DELETE FROM troubles WHERE subject = 'source/' || ?", gone)


def request_fetch(db: Database) -> None:
    settings.put(db, _FETCH_REQUESTS, {"count": fetch_requests(db) + 1})
    db.announce("fetch")


def fetch_requests(db: Database) -> int:
    count: int = settings.get(db, _FETCH_REQUESTS).get("count", 0)
    return count
