"""The pages about the whole: overview, wallboard and settings."""

from typing import Any, NamedTuple

from piply.operations import events, pipelines, revisions, runs, status, trends
from piply.operations import settings as effective
from piply.operations.pipelines import PipelineSummary
from piply.operations.project import Project
from piply.web import charts
from piply.web.words import count

_LISTED = 6
_MOST_TILES = 24
_TILE_ORDER = ["failed", "interrupted", "running", "queued", "paused", "cancelled", "success", "pending"]


class Verdict(NamedTuple):
    mark: str
    words: str


def show(project: Project, zone: str = "UTC") -> dict[str, Any]:
    with project.db.snapshot():
        found = status.show(project)
        running = runs.search(project, status="running", limit=_LISTED)
        return {
            "status": found,
            "verdict": _verdict(found),
            "running": running,
            "progress": trends.progress(project, [run["id"] for run in running]),
            "queued": runs.search(project, status="queued", limit=_LISTED),
            "finished": [run for run in runs.search(project, limit=3 * _LISTED) if run["ended_at"]][:_LISTED],
            "revision": next(iter(revisions.history(project, limit=1)), None),
            "heatmap": charts.heatmap(project, zone),
        }


def wallboard(project: Project, selector: str = "") -> dict[str, Any]:
    with project.db.snapshot():
        found = status.show(project)
        failing = trends.failing(project)
        tiles = [(state_of(each, failing), each) for each in pipelines.search(project, selector)]
    tiles.sort(key=lambda tile: _TILE_ORDER.index(tile[0]))
    if selector:
        found["failing"] = sum(pipeline["id"] in failing for _, pipeline in tiles)
    return {
        "status": found,
        "verdict": _verdict(found),
        "tiles": tiles[:_MOST_TILES],
        "left_out": max(0, len(tiles) - _MOST_TILES),
    }


def settings(project: Project) -> dict[str, Any]:
    with project.db.snapshot():
        return {
            "status": status.show(project),
            "settings": effective.show(project),
            "events": events.search(project, limit=12),
        }


def state_of(pipeline: PipelineSummary, failing: set[str]) -> str:
    """One status for a pipeline. A failure stands until a later run succeeds."""
    last = pipeline["last_run"]["status"] if pipeline["last_run"] else "pending"
    if pipeline["id"] in failing:
        return "failed"
    return "paused" if pipeline["held_by"] and last != "running" else last


def _verdict(found: status.Status) -> Verdict:
    controller, failing, troubles = found["controller"], found["failing"], len(found["troubles"])
    if not controller["running"]:
        return Verdict("interrupted", "No controller is running")
    if controller["started_at"] and not controller["responsive"]:
        return Verdict("interrupted", "The controller does not respond")
    if failing:
        return Verdict("failed", f"{count(failing, 'pipeline')} {'is' if failing == 1 else 'are'} failing")
    if troubles:
        return Verdict("interrupted", f"{count(troubles, 'problem')} need{'s' * (troubles == 1)} attention")
    return (
        Verdict("success", "All is well")
        if found["pipelines"]
        else Verdict("pending", "Nothing is applied yet")
    )
