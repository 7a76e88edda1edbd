"""Reading one attempt's log, and searching all logs."""

from itertools import groupby
from typing import Any, NamedTuple

from piply.operations import log_search, log_windows
from piply.operations.project import Project
from piply.operations.runs import Status
from piply.store import pipelines, runs


class Place(NamedTuple):
    """Which log, and where in it. The numbers after `cursor` are offsets in bytes."""

    task: str = ""
    attempt: int = 0
    find: str = ""
    cursor: str | None = None
    start: int | None = None
    end: int | None = None
    around: int | None = None


def show(project: Project, run_id: str, place: Place) -> dict[str, Any]:
    """The lines that hold `find`, or else a window. The run's page includes this, and follows through it."""
    task, attempt, find, cursor, start, end, around = place
    log = log_windows.attempt_log(project, runs.get(project.db, run_id), task, attempt)
    at_end = (start, end, around) == (None, None, None)
    is_search = log and find and at_end
    return {
        "run_id": run_id,
        "log": log,
        "find": find,
        "around": around,
        "at_end": at_end,
        "window": log and log_windows.window(log, start=start, end=end, around=around),
        "found": log_search.search_one(project, run_id, task, attempt, find, cursor) if is_search else None,
    }


def search(
    project: Project,
    q: str = "",
    pipeline: str | None = None,
    status: Status | None = None,
    cursor: str | None = None,
) -> dict[str, Any]:
    found = log_search.search(project, q, pipeline, status, cursor) if q else None
    logs = groupby(
        found["matches"] if found else (), lambda hit: (hit["run_id"], hit["task_id"], hit["attempt"])
    )
    return {
        "q": q,
        "pipeline": pipeline,
        "status": status,
        "names": pipelines.names(project.db),
        "found": found,
        "groups": [list(matches) for _, matches in logs],
    }
