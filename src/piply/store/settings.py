"""Single JSON values by name."""

import json
from typing import Any

from piply.store.database import Database

WORKSPACE = "workspace"
HEARTBEAT = "heartbeat"
STOP = "stop"
ROSTER = "roster"


def get(db: Database, name: str) -> dict[str, Any]:
    value: dict[str, Any] = json.loads(db.value("SELECT value FROM settings WHERE name = ?", [name]) or "{}")
    return value


def put(db: Database, name: str, value: dict[str, Any]) -> None:
    db.execute("INSERT OR REPLACE INTO settings VALUES (?, ?)", [name, json.dumps(value)])


def database_bytes(db: Database) -> int:
    return int(db.value("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"))
