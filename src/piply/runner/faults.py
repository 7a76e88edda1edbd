"""The end of a run that the runner cannot go on with. The caller holds a transaction."""

from contextlib import suppress

from piply.errors import PiplyError
from piply.runner import results
from piply.runner.streaks import note_outcome
from piply.store import runs, task_runs
from piply.store.database import Database
from piply.store.events import storable
from piply.store.runs import Run


def write_off(db: Database, run: Run, error: Exception, now: float) -> None:
    """Fail the run by its rows alone, with no retry and no trigger: any other step may be what went wrong."""
    reason = str(error)
    if not isinstance(error, PiplyError):
        import logging

        logging.getLogger("piply").error("run %s met a fault in piply", run.id, exc_info=error)
        reason = f"piply could not go on with it: {type(error).__name__}: {error}"
    reason = storable(reason)
    task_runs.end_unfinished(db, run.number, now, reason)
    note_outcome(db, runs.end(db, run, now, "failed", reason), now)
    with suppress(Exception):  # its definition may be the very fault
        results.publish_stored(db, run.id)
