"""Questions about runs."""

import json
from collections.abc import Collection, Sequence
from typing import Any, Literal, NamedTuple, get_args

from piply.errors import InputError, NotFoundError
from piply.store.database import Database

Status = Literal["queued", "running", "success", "failed", "cancelled", "interrupted"]
STATUSES: tuple[Status, ...] = get_args(Status)


class Run(NamedTuple):
    number: int
    id: str
    pipeline_id: str
    definition: str
    revision: int
    commit_id: str | None
    trigger: str
    by_person: bool
    scheduled_for: float | None
    logical_time: float
    try_number: int
    retry_of: str | None
    parent_run_id: str | None
    tenant_id: str | None
    inputs: str
    owner: str | None
    not_before: float | None
    created_at: float
    status: str = "queued"
    reason: str | None = None
    cancel_reason: str | None = None
    started_at: float | None = None
    ended_at: float | None = None


def _select(db: Database, rest: str, parameters: Any = ()) -> list[Run]:
    return list(map(Run._make, db.rows(f"SELECT * FROM runs {rest}", parameters)))


def insert(db: Database, run: Run) -> Run:
    marks = ", ".join("?" * (len(run) - 1))
    number = db.value(f"INSERT INTO runs VALUES (NULL, {marks}) RETURNING number", run[1:])
    db.announce("runs")
    return run._replace(number=number)


def find(db: Database, run_id: str) -> Run | None:
    return next(iter(_select(db, "WHERE id = ?", [run_id])), None)


def get(db: Database, name: str) -> Run:
    """The run with this id, else this pipeline's newest run, else the one whose id starts so."""
    found = (
        _select(db, "WHERE id = ?", [name])
        or newest(db, pipeline_ids=[name], limit=1)
        or _select(db, "WHERE id > ?1 AND id < ?1 || '~' AND length(?1) >= 4 LIMIT 2", [name])
    )
    if not found and db.value("SELECT 1 FROM pipelines WHERE name = ?", [name]):
        raise NotFoundError(f"pipeline '{name}' has no runs yet")
    if not found:
        raise NotFoundError(f"no run has the id '{name}'. `piply runs` lists them.")
    if len(found) > 1:
        raise InputError(f"several run ids start with '{name}': give more of it")
    return found[0]


def newest(
    db: Database,
    *,
    pipeline_ids: Sequence[str] | None = None,
    status: str | None = None,
    tenant_id: str | None = None,
    before: int | None = None,
    limit: int,
) -> list[Run]:
    """A page of history, newest first."""
    filters: list[tuple[str, object]] = [
        ("status = ?", status),
        ("tenant_id = ?", tenant_id),
        ("number < ?", before),
    ]
    if pipeline_ids is not None and len(pipeline_ids) == 1:
        filters.append(("pipeline_id = ?", pipeline_ids[0]))  # its index is already in order
    elif pipeline_ids is not None:
        filters.append(("pipeline_id IN (SELECT value FROM json_each(?))", json.dumps(pipeline_ids)))
    given = {test: value for test, value in filters if value is not None}
    where = " AND ".join(given) or "TRUE"
    return _select(db, f"WHERE {where} ORDER BY number DESC LIMIT ?", [*given.values(), limit])


def active(db: Database, pipeline_id: str | None = None, status: str | None = None) -> list[Run]:
    """Queued and running runs, oldest first."""
    return _select(
        db,
        f"""INDEXED BY active_runs WHERE ended_at IS NULL AND status IN (?1, ?2)
            AND {"?3 IS NULL" if pipeline_id is None else "pipeline_id = ?3"} ORDER BY number""",
        [status or "queued", status or "running", pipeline_id],
    )


def count_active(db: Database, status: str, pipeline_id: str | None = None) -> int:
    count: int = db.value(
        f"""SELECT count(*) FROM runs INDEXED BY active_runs WHERE ended_at IS NULL AND status = ?1
            AND {"?2 IS NULL" if pipeline_id is None else "pipeline_id = ?2"}""",
        [status, pipeline_id],
    )
    return count


def followers(db: Database, run_id: str) -> list[Run]:
    """The retries of a run, and the runs that it triggered."""
    return _select(
        db,
        """WHERE number IN (
               SELECT number FROM runs WHERE retry_of = ?1
               UNION SELECT number FROM runs WHERE parent_run_id = ?1 AND trigger = 'pipeline'
           )""",
        [run_id],
    )


def tries(db: Database, run_id: str) -> list[Run]:
    """Every try of the same work. Retrying an old try makes them a tree."""
    return _select(
        db,
        """WHERE id IN (
               WITH RECURSIVE family (id) AS (
                   SELECT ?
                   UNION SELECT retry_of FROM family JOIN runs USING (id) WHERE retry_of NOT NULL
                   UNION SELECT runs.id FROM family JOIN runs ON retry_of = family.id
               ) SELECT id FROM family
           ) ORDER BY number""",
        [run_id],
    )


def last_of_each_pipeline(db: Database, only: str | None = None) -> dict[str, tuple[str, str, float]]:
    """The id, status and time of each pipeline's newest run."""
    rows = db.rows(
        """SELECT name, id, status, coalesce(started_at, created_at) FROM pipelines
           JOIN runs ON number = (SELECT max(number) FROM runs WHERE pipeline_id = name)
           WHERE ?1 IS NULL OR name = ?1""",
        [only],
    )
    return {row[0]: row[1:] for row in rows}


def last_failures(db: Database) -> list[Run]:
    """The newest finished run of each current pipeline, where that run failed."""
    return _select(
        db,
        """WHERE +status IN ('failed', 'interrupted') AND number IN (
               SELECT (SELECT number FROM runs INDEXED BY runs_by_pipeline WHERE pipeline_id = name
                       AND status IN ('success', 'failed', 'interrupted') ORDER BY number DESC LIMIT 1)
               FROM pipelines WHERE pruned_at IS NULL
           ) ORDER BY number DESC""",
    )


def pipelines_with_a_queue(db: Database) -> list[str]:
    # Hops from name to name, so that a long backfill costs one step.
    next_name = """SELECT min(pipeline_id) FROM runs INDEXED BY active_runs
                   WHERE ended_at IS NULL AND status = 'queued'"""
    return db.column(
        f"""WITH RECURSIVE names (name) AS (
                {next_name}
                UNION ALL SELECT ({next_name} AND pipeline_id > name) FROM names WHERE name NOT NULL
            ) SELECT name FROM names WHERE name NOT NULL"""
    )


def next_in_queue(
    db: Database, pipeline_id: str, now: float, *, owner: str, unowned_too: bool, held: bool, limit: int
) -> list[Run]:
    """The oldest runs that this owner may start now. While the pipeline is `held`, only a person's."""
    return _select(
        db,
        """INDEXED BY active_runs WHERE ended_at IS NULL AND status = 'queued' AND pipeline_id = ?
           AND (owner = ? OR (owner IS NULL AND ?)) AND (by_person OR NOT ?) AND coalesce(not_before, 0) <= ?
           ORDER BY number LIMIT ?""",
        [pipeline_id, owner, unowned_too, held, now, limit],
    )


def next_delay_end(db: Database, now: float) -> float | None:
    instant: float | None = db.value(
        "SELECT min(not_before) FROM runs WHERE status = 'queued' AND not_before > ?", [now]
    )
    return instant


def owned_and_running(db: Database, owner: str) -> dict[str, str | None]:
    """Each run's id, and why it is to be cancelled, if it is."""
    return dict(db.rows("SELECT id, cancel_reason FROM runs WHERE status = 'running' AND owner = ?", [owner]))


def orphans(db: Database) -> list[Run]:
    return _select(db, "WHERE status = 'running' AND owner IS NULL")


def pipelines_queued_by(db: Database, owner: str) -> list[str]:
    return db.column(
        "SELECT DISTINCT pipeline_id FROM runs WHERE ended_at IS NULL AND owner = ? AND +status = 'queued'",
        [owner],
    )


def owners(db: Database) -> list[str]:
    return db.column("SELECT DISTINCT owner FROM runs WHERE ended_at IS NULL AND owner NOT NULL")


def disown(db: Database, owner: str) -> None:
    db.execute("UPDATE runs SET owner = NULL WHERE ended_at IS NULL AND owner = ?", [owner])


def claim(db: Database, owner: str, run_ids: Collection[str]) -> None:
    """Take those of the runs that have no owner."""
    db.execute_many(
        "UPDATE runs SET owner = ? WHERE id = ? AND owner IS NULL AND ended_at IS NULL",
        [(owner, run_id) for run_id in run_ids],
    )


def claim_running(db: Database, owner: str) -> None:
    db.execute("UPDATE runs SET owner = ? WHERE status = 'running' AND owner IS NULL", [owner])


def start(db: Database, run: Run, owner: str, now: float) -> Run:
    db.execute(
        "UPDATE runs SET status = 'running', owner = ?, started_at = ? WHERE number = ?",
        [owner, now, run.number],
    )
    return run._replace(status="running", owner=owner, started_at=now)


def end(db: Database, run: Run, now: float, status: str, reason: str | None) -> Run:
    db.execute(
        "UPDATE runs SET status = ?, reason = ?, ended_at = ?, owner = NULL WHERE number = ?",
        [status, reason, now, run.number],
    )
    db.announce("run-ended")
    return run._replace(status=status, reason=reason, ended_at=now)


def cancel(db: Database, run: Run, now: float, reason: str) -> None:
    """End a queued run at once, and ask the owner of a running one to end it."""
    if run.status == "queued":
        end(db, run, now, "cancelled", reason)
    elif run.status == "running":
        db.execute(
            "UPDATE runs SET cancel_reason = coalesce(cancel_reason, ?) WHERE number = ?",
            [reason, run.number],
        )
        db.announce("runs")
