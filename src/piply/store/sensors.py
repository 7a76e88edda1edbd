"""Questions about sensors: their cursors, and the files that they have seen."""

import json
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from piply.plan.definition import Definition
from piply.store import pipelines
from piply.store.database import Database

FAILING = "SensorFailing"


class State(NamedTuple):
    number: int
    declared_at: float | None
    location: str | None
    cursor: Any
    baseline_at: float | None
    fired_at: float | None


class Stamp(NamedTuple):
    """One version of a file."""

    size: int
    modified: float
    changed: float
    """When this version got here, as nearly as the file system tells."""
    access: int
    """Its mode, owner and number of links, folded together."""


def subject(pipeline: str, name: str) -> str:
    return f"sensor/{pipeline}/{name}"


def owners(db: Database) -> list[pipelines.Pipeline]:
    """The pipelines that have sensors."""
    names = db.column("SELECT name FROM pipelines WHERE sensor_count > 0 AND pruned_at IS NULL ORDER BY name")
    return [pipeline for name in names if (pipeline := pipelines.find(db, name))]


def declare(db: Database, definition: Definition, now: float) -> None:
    """Note when each sensor was pointed at its place: what arrives from then on is not `existing`."""
    from piply.plan.cursors import location

    db.execute_many(
        """INSERT INTO sensors (pipeline, name, declared, declared_at) VALUES (?, ?, ?, ?)
        ON CONFLICT DO UPDATE SET declared = excluded.declared, declared_at = excluded.declared_at
        WHERE declared != excluded.declared""",
        [
            (definition["name"], name, location(definition, name), now)
            for name, sensor in definition["sensors"].items()
            if sensor.get("enabled", True)
        ],
    )


def state(db: Database, pipeline: str, name: str) -> State | None:
    row = db.row(
        """SELECT number, declared_at, location, coalesce(cursor, 'null'), baseline_at, fired_at
        FROM sensors WHERE pipeline = ? AND name = ?""",
        [pipeline, name],
    )
    return State(*row)._replace(cursor=json.loads(row[3])) if row else None


def start_over(db: Database, number: int, location: str, now: float) -> None:
    db.execute("DELETE FROM sensor_files WHERE sensor = ?", [number])
    sql = "UPDATE sensors SET location = ?, baseline_at = ?, declared_at = NULL WHERE number = ?"
    db.execute(sql, [location, now, number])


def advance(db: Database, number: int, cursor: Any, fired_at: float | None) -> None:
    sql = "UPDATE sensors SET cursor = ?, fired_at = coalesce(?, fired_at) WHERE number = ?"
    db.execute(sql, [json.dumps(cursor), fired_at, number])


def files(db: Database, number: int) -> dict[str, Stamp]:
    rows = db.rows(
        "SELECT path, size, modified, changed, access FROM sensor_files WHERE sensor = ?", [number]
    )
    return {os.fsdecode(row[0]): Stamp._make(row[1:]) for row in rows}


def update_files(db: Database, number: int, changes: Mapping[str, Stamp | None]) -> None:
    """None forgets a file."""
    db.execute_many(
        "INSERT OR REPLACE INTO sensor_files VALUES (?, ?, ?, ?, ?, ?)",
        ((number, os.fsencode(path), *stamp) for path, stamp in sorted(changes.items()) if stamp),
    )
    db.execute_many(
        "DELETE FROM sensor_files WHERE sensor = ? AND path = ?",
        ((number, os.fsencode(path)) for path, stamp in changes.items() if not stamp),
    )


def forget_trouble(db: Database, subject: str) -> None:
    """For a sensor that is gone, and so has not recovered."""
    db.execute("DELETE FROM troubles WHERE subject = ? AND reason = ?", [subject, FAILING])
