"""Numbered migrations: each folder under `migrations/` is one version of the schema."""

import sqlite3
from pathlib import Path

from piply.errors import StateError

_MIGRATIONS = sorted((Path(__file__).parent / "migrations").glob("[0-9]*"))
LATEST = len(_MIGRATIONS)


def version(connection: sqlite3.Connection) -> int:
    found: int = connection.execute("PRAGMA user_version").fetchone()[0]
    if found > LATEST:
        raise StateError(
            f"the state was written by a newer piply (format {found}; this one knows {LATEST}). "
            "It was left untouched: upgrade piply."
        )
    return found


def upgrade(connection: sqlite3.Connection) -> None:
    """Apply each missing migration, whole or not at all. The caller holds the write lock."""
    done = version(connection)
    for number, folder in enumerate(_MIGRATIONS[done:], start=done + 1):
        script = "\n".join(file.read_text(encoding="utf-8") for file in sorted(folder.glob("*.sql")))
        connection.executescript(f"BEGIN IMMEDIATE; {script}; PRAGMA user_version = {number}; COMMIT;")
