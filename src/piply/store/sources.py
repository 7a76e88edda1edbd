"""The paths that have been applied, and which of them a live controller watches."""

import hashlib
import json
import os
from collections.abc import Mapping, Sequence

from piply.store import locks
from piply.store.database import Database
from piply.store.folder import StateFolder

Roots = dict[str, list[str]]
"""For each source, the recorded paths that it covers: its own, and what it includes from elsewhere."""


def roots(db: Database) -> Roots:
    return {name: json.loads(text) for name, text in db.rows("SELECT name, roots FROM sources")}


def put(db: Database, covered: Mapping[str, Sequence[str]]) -> None:
    rows = ([name, json.dumps(paths)] for name, paths in covered.items())
    db.execute_many("INSERT OR REPLACE INTO sources VALUES (?, ?)", rows)


def watch(db: Database, name: str) -> locks.Lock:
    """Make a source the only one to change its resources, until the lock is released or the process ends."""
    with db.transaction():
        db.execute("INSERT OR IGNORE INTO sources VALUES (?, ?)", [name, json.dumps([name])])
    return locks.Lock(db.folder, _lock_name(name))


def is_watched(folder: StateFolder, name: str) -> bool:
    return locks.holder(folder, _lock_name(name)) is not None


def _lock_name(source: str) -> str:
    return f"watcher-{hashlib.sha256(os.fsencode(source)).hexdigest()[:16]}"
