"""Writes what an apply makes runnable: the rows of `pipelines` and `definitions`."""

import json
from collections.abc import Iterable
from typing import NamedTuple

from piply.manifest.resource import Resource
from piply.plan.definition import Definition
from piply.store.database import Database


class Runnable(NamedTuple):
    resource: Resource
    definition: Definition
    digest: str
    generation: int
    task_count: int


def digests(db: Database) -> dict[str, str]:
    """The definition of each pipeline that is not pruned."""
    return dict(db.rows("SELECT name, definition FROM pipelines WHERE pruned_at IS NULL"))


def generations(db: Database) -> dict[str, int]:
    """Pruned pipelines too: one that comes back counts on from where it was."""
    return dict(db.rows("SELECT name, generation FROM pipelines"))


def put(db: Database, runnables: list[Runnable], revision: int, now: float) -> None:
    db.execute_many(
        "INSERT OR IGNORE INTO definitions VALUES (?, ?)",
        ([each.digest, _json(each.definition)] for each in runnables),
    )
    rows = [_row(each) | {"revision": revision, "applied_at": now} for each in runnables]
    if rows:
        columns = ", ".join(rows[0])
        values = ", ".join(f":{column}" for column in rows[0])
        db.execute_many(
            f"INSERT INTO pipelines ({columns}) VALUES ({values}) "
            f"ON CONFLICT (name) DO UPDATE SET ({columns}) = ({values})",
            rows,
        )


def put_draft(db: Database, draft: Runnable, now: float) -> None:
    """A new name gets a row that is pruned from the start: it has a history, and nothing starts it."""
    name = draft.resource.name
    if db.value("SELECT 1 FROM pipelines WHERE name = ?", [name]):
        db.execute("INSERT OR IGNORE INTO definitions VALUES (?, ?)", [draft.digest, _json(draft.definition)])
    else:
        put(db, [draft], 0, now)
        prune(db, [name], 0, now)


def move(db: Database, files: Iterable[tuple[str, str]]) -> None:
    db.execute_many("UPDATE pipelines SET file = ? WHERE name = ?", ([file, name] for name, file in files))


def use_checkout(db: Database, names: Iterable[str], commit: str | None, revision: int) -> None:
    db.execute_many(
        "UPDATE pipelines SET commit_id = :commit, revision = :revision "
        "WHERE name = :name AND commit_id IS NOT :commit",
        ({"name": name, "commit": commit, "revision": revision} for name in names),
    )


def prune(db: Database, names: Iterable[str], revision: int, now: float) -> None:
    db.execute_many(
        "UPDATE pipelines SET pruned_at = ?, revision = ? WHERE name = ?",
        ([now, revision, name] for name in names),
    )


def _row(runnable: Runnable) -> dict[str, object]:
    resource, definition = runnable.resource, runnable.definition
    return {
        "name": resource.name,
        "kind": resource.kind,
        "template": definition.get("template"),
        "title": definition.get("title"),
        "labels": _json(definition["labels"]),
        "definition": runnable.digest,
        "generation": runnable.generation,
        "file": resource.file,
        "enabled": definition.get("enabled", True),
        "declared_paused": definition.get("paused", False),
        "max_concurrent_runs": definition.get("max_concurrent_runs", 1),
        "schedule": _json(definition["schedule"]) if "schedule" in definition else None,
        "task_count": runnable.task_count,
        "sensor_count": len(definition.get("sensors", ())),
        "pruned_at": None,
    }


_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
