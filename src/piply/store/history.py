"""Finding and deleting history that has outlived its use."""

from piply.store.database import Database

_BATCH = 200


def old_runs(db: Database, *, ended_before: float, keep_last: int, below: int) -> list[tuple[int, str]]:
    """The next batch of candidates, newest first: a run's followers come before it."""
    return db.rows(
        """SELECT number, id FROM runs AS old WHERE number < :below AND ended_at < :ended_before
           AND (:keep_last = 0 OR number < (
               SELECT number FROM runs WHERE pipeline_id = old.pipeline_id
               ORDER BY number DESC LIMIT 1 OFFSET :keep_last - 1
           ))
           ORDER BY number DESC LIMIT :batch""",
        {"below": below, "ended_before": ended_before, "keep_last": keep_last, "batch": _BATCH},
    )


def dependents(db: Database, run_id: str) -> list[str]:
    """The runs that read this one's outputs or files, now or when they are retried."""
    return db.column(
        """SELECT id FROM runs WHERE retry_of = ?1
           UNION SELECT id FROM runs WHERE parent_run_id = ?1 AND trigger = 'pipeline'""",
        [run_id],
    )


def delete_run(db: Database, number: int) -> None:
    db.execute("DELETE FROM runs WHERE number = ?", [number])


def delete_records(db: Database, *, before: float) -> None:
    db.execute("DELETE FROM events WHERE time < ?", [before])
    db.execute("DELETE FROM missed_slots WHERE last < ?", [before])


def delete_unused_definitions(db: Database) -> None:
    db.execute(
        """DELETE FROM definitions WHERE digest NOT IN (SELECT definition FROM pipelines)
           AND NOT EXISTS (SELECT 1 FROM runs WHERE definition = digest)"""
    )
