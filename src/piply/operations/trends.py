"""History at a glance: activity by the hour, a pipeline's last runs, and its tasks across them."""

from typing_extensions import TypedDict

from piply.errors import InputError
from piply.operations.project import Project
from piply.operations.runs import RunSummary, summary
from piply.operations.times import iso
from piply.store import pipelines, runs, trends

_MOST_CELLS = 100_000
_MOST_COLUMNS = 200


class Hour(TypedDict):
    start: float
    ended: int
    failed: int


class RecentRun(TypedDict):
    id: str
    status: str
    created_at: str
    duration_s: float | None


class Cell(TypedDict):
    status: str
    duration_s: float | None


class MatrixRow(TypedDict):
    task_id: str
    cells: list[Cell | None]
    """One for each run. Null where the run did not have the task."""


class Matrix(TypedDict):
    runs: list[RunSummary]
    """Oldest first."""
    rows: list[MatrixRow]
    task_count: int
    """How many rows there are on all pages."""


def activity(project: Project, start: float, hours: int) -> list[Hour]:
    """The hours from `start` in which runs ended."""
    found = trends.activity(project.db, int(start), hours)
    return [Hour(start=start + hour * 3600, ended=ended, failed=failed) for hour, ended, failed in found]


def recent(project: Project, pipeline_ids: list[str], limit: int) -> dict[str, list[RecentRun]]:
    """Each pipeline's last runs, oldest first."""
    found: dict[str, list[RecentRun]] = {name: [] for name in pipeline_ids}
    for run in trends.recent(project.db, pipeline_ids, limit):
        found[run.pipeline_id].append(
            RecentRun(id=run.id, status=run.status, created_at=iso(run.created_at), duration_s=run.duration)
        )
    return found


def progress(project: Project, run_ids: list[str]) -> dict[str, dict[str, int]]:
    """Each run's tasks, counted by status."""
    found: dict[str, dict[str, int]] = {run_id: {} for run_id in run_ids}
    for run_id, status, count in trends.task_counts(project.db, run_ids):
        found[run_id][status] = count
    return found


def standings(project: Project) -> dict[str, str]:
    """The pipelines that are `failed` or `running`. A failure stands until a later run succeeds."""
    running = dict.fromkeys(trends.pipelines_running(project.db), "running")
    return running | {run.pipeline_id: "failed" for run in runs.last_failures(project.db)}


def matrix(
    project: Project,
    pipeline_id: str,
    text: str = "",
    before: str | None = None,
    run_count: int = 24,
    offset: int = 0,
    limit: int = 100,
) -> Matrix:
    """A pipeline's tasks by its last runs.

    `text` keeps the tasks whose id holds it. A large pipeline gets fewer runs: 100,000 cells at most.
    """
    if offset < 0 or not 1 <= run_count <= _MOST_COLUMNS:
        raise InputError(f"run_count must be from 1 to {_MOST_COLUMNS}, and offset at least 0")
    db = project.db
    with db.snapshot():
        size = pipelines.get(db, pipeline_id, pruned_too=True).task_count
        count = max(1, min(run_count, _MOST_CELLS // max(1, size)))
        number = runs.get(db, before).number if before else None
        columns = runs.newest(db, pipeline_ids=[pipeline_id], before=number, limit=count)[::-1]
        summaries = [summary(project, run) for run in columns]
        found: dict[str, dict[int, trends.Outcome]] = {}
        for outcome in trends.outcomes(db, [run.number for run in columns]):
            found.setdefault(outcome.task_id, {})[outcome.run] = outcome
    task_ids = [task_id for task_id in found if text.casefold() in task_id.casefold()]
    rows = [
        MatrixRow(task_id=task_id, cells=[_cell(found[task_id].get(run.number)) for run in columns])
        for task_id in task_ids[offset:][:limit]
    ]
    return {"runs": summaries, "rows": rows, "task_count": len(task_ids)}


def _cell(outcome: trends.Outcome | None) -> Cell | None:
    return Cell(status=outcome.status, duration_s=outcome.duration) if outcome else None
