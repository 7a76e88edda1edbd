"""Questions about runnable pipelines, their definitions and their pauses."""

import json
from typing import NamedTuple

from piply.errors import NotFoundError, did_you_mean
from piply.plan.definition import Definition
from piply.store.database import Database


class Pipeline(NamedTuple):
    name: str
    kind: str
    template: str | None
    title: str | None
    labels: str
    definition: str
    generation: int
    observed_generation: int
    revision: int
    commit_id: str | None
    file: str
    enabled: bool
    declared_paused: bool
    max_concurrent_runs: int
    schedule: str | None
    task_count: int
    sensor_count: int
    applied_at: float
    pruned_at: float | None
    pause_reason: str | None
    paused_by: str | None
    paused_since: float | None
    paused_until: float | None

    def operator_paused(self, now: float) -> bool:
        return self.paused_since is not None and (self.paused_until is None or now < self.paused_until)

    def paused(self, now: float) -> bool:
        return bool(self.declared_paused) or self.operator_paused(now)

    def hold(self, now: float) -> str | None:
        """Why nothing but a person may start it now."""
        if self.pruned_at is not None:
            return "it was pruned"
        if not self.enabled:
            return f"{self.file} says `enabled: false`"
        if self.operator_paused(now):
            return f"{self.paused_by} paused it" + (f": {self.pause_reason}" if self.pause_reason else "")
        return f"{self.file} says `paused: true`" if self.declared_paused else None


_SELECT = """
    SELECT pipelines.*, pauses.reason, pauses.author, pauses.since, pauses.until
    FROM pipelines LEFT JOIN pauses ON pauses.pipeline = pipelines.name
"""


def find(db: Database, name: str) -> Pipeline | None:
    """The pipeline, pruned or not."""
    row = db.row(f"{_SELECT} WHERE name = ?", [name])
    return Pipeline(*row) if row else None


def get(db: Database, name: str, *, pruned_too: bool = False) -> Pipeline:
    pipeline = find(db, name)
    if pipeline and (pruned_too or pipeline.pruned_at is None):
        return pipeline
    if pipeline and not pipeline.revision:
        raise NotFoundError(f"pipeline '{name}' has been run from Python, but it is not applied")
    if pipeline:
        raise NotFoundError(f"pipeline '{name}' was pruned; only its history is left")
    if db.value("SELECT 1 FROM pipelines WHERE template = ? AND pruned_at IS NULL", [name]):
        raise NotFoundError(f"'{name}' is a template: name one of its deployments")
    known = names(db)
    hint = did_you_mean(name, known) if known else " Nothing is applied yet: run `piply apply -f PATH`."
    raise NotFoundError(f"no pipeline is named '{name}'.{hint}")


def current(db: Database) -> list[Pipeline]:
    return list(map(Pipeline._make, db.rows(f"{_SELECT} WHERE pruned_at IS NULL ORDER BY name")))


def names(db: Database) -> list[str]:
    return db.column("SELECT name FROM pipelines WHERE pruned_at IS NULL ORDER BY name")


def definition(db: Database, digest: str) -> Definition:
    body: Definition = json.loads(db.value("SELECT body FROM definitions WHERE digest = ?", [digest]))
    return body


def tenant(db: Database, digest: str) -> str | None:
    name: str | None = db.value(
        "SELECT json_extract(body, '$.tenant') FROM definitions WHERE digest = ?", [digest]
    )
    return name


def any_unobserved(db: Database) -> bool:
    return bool(db.value("SELECT 1 FROM pipelines WHERE observed_generation != generation LIMIT 1"))


def observe(db: Database) -> None:
    db.execute(
        "UPDATE pipelines SET observed_generation = generation WHERE observed_generation != generation"
    )
