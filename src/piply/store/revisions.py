"""Numbered changes to the resources, and the state as it was at each."""

from collections.abc import Iterable
from typing import NamedTuple

from piply.errors import NotFoundError
from piply.store import resources
from piply.store.database import Database
from piply.store.resources import Record, Records


class Revision(NamedTuple):
    number: int
    time: float
    author: str
    source: str
    summary: str
    commit_id: str | None
    commit_author: str | None
    commit_subject: str | None
    checkout: str | None


def add(db: Database, revision: Revision) -> None:
    db.execute("INSERT INTO revisions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", revision)


def get(db: Database, number: int) -> Revision:
    if row := db.row("SELECT * FROM revisions WHERE number = ?", [number]):
        return Revision(*row)
    raise NotFoundError(f"there is no revision {number}: `piply history` lists them.")


def newest(db: Database, *, limit: int, before: int | None = None) -> list[Revision]:
    rows = db.rows(
        "SELECT * FROM revisions WHERE number < coalesce(?, 1 << 62) ORDER BY number DESC LIMIT ?",
        [before, limit],
    )
    return [Revision(*row) for row in rows]


def latest(db: Database) -> Revision | None:
    return next(iter(newest(db, limit=1)), None)


def of_commit(db: Database, commit_id: str) -> Revision | None:
    row = db.row("SELECT * FROM revisions WHERE commit_id = ? ORDER BY number DESC LIMIT 1", [commit_id])
    return Revision(*row) if row else None


def repository(db: Database, commit_id: str) -> str | None:
    """The URL that a commit was fetched from, without its credentials."""
    revision = of_commit(db, commit_id)
    return revision.source.removeprefix("git:") if revision else None


def keep_replaced(db: Database, number: int, keys: Iterable[str]) -> None:
    """Copy resources, or their absence, before revision `number` overwrites them."""
    db.execute_many(
        """
        INSERT OR IGNORE INTO replaced_resources
        SELECT ?, wanted.key, source, file, line, generation, body
        FROM (SELECT ? AS key) AS wanted LEFT JOIN resources USING (key)
        """,
        ([number, key] for key in keys),
    )


def resources_at(db: Database, number: int) -> Records:
    """What was declared once revision `number` had been applied."""
    records = resources.current(db)
    # With min(), SQLite takes the other columns from the row that holds the minimum.
    rows = db.rows(
        """
        SELECT min(revision), key, source, file, line, generation, body
        FROM replaced_resources WHERE revision > ? GROUP BY key
        """,
        [number],
    )
    for _, *row in rows:
        if row[-1] is None:
            records.pop(row[0], None)
        else:
            records[row[0]] = Record(*row)
    return records
