"""Finding and deleting history that has outlived its use."""

import json

from piply.store.database import Database

_BATCH = 200


def oldest_to_keep(db: Database, keep_last: int) -> dict[str, int]:
    """By pipeline, the number below which runs may go. Unfinished runs use up none of `keep_last`."""
    sql = """SELECT name, coalesce(iif(?1 = 0, 1 << 62, (
                 SELECT number FROM runs WHERE pipeline_id = name AND ended_at NOT NULL
                 ORDER BY number DESC LIMIT 1 OFFSET ?1 - 1
             )), 0) FROM pipelines"""
    return dict(db.rows(sql, [keep_last]))


def old_runs(db: Database, *, ended_before: float, kept: dict[str, int], below: int) -> list[tuple[int, str]]:
    """The next batch of candidates, newest first: a run's followers come before it."""
    return db.rows(
        """WITH kept (name, oldest) AS MATERIALIZED (SELECT key, value FROM json_each(:kept))
           SELECT number, id FROM runs CROSS JOIN kept ON name = pipeline_id
           WHERE number < :below AND ended_at < :ended_before AND number < oldest
           ORDER BY number DESC LIMIT :batch""",
        {"below": below, "ended_before": ended_before, "kept": json.dumps(kept), "batch": _BATCH},
    )


def lenders(db: Database) -> set[str]:
    """The runs from which a queued or running one borrows outputs."""
    return set(
        db.column(
            """SELECT key FROM runs INDEXED BY active_runs, json_each(inputs, '$.borrowed')
               WHERE ended_at IS NULL AND by_person"""
        )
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
