"""The pages about the whole: overview, wallboard and settings."""

from typing import Any, NamedTuple

from piply.operations import events, pipelines, revisions, runs, status, trends
from piply.operations import settings as effective
from piply.operations.pipelines import PipelineSummary
from piply.operations.project import Project
from piply.web import charts
from piply.web.words import count

_LISTED = 6
_ENDED: list[runs.Status] = ["success", "failed", "interrupted", "cancelled"]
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
            "finished": _just_finished(project),
            "revision": next(iter(revisions.history(project, limit=1)), None),
            "heatmap": charts.heatmap(project, zone),
        }


def wallboard(project: Project, selector: str = "") -> dict[str, Any]:
    with project.db.snapshot():
        found = status.show(project)
        standings = trends.standings(project)
        tiles = [(state_of(each, standings), each) for each in pipelines.search(project, selector)]
    tiles.sort(key=lambda tile: _TILE_ORDER.index(tile[0]))
    if selector:
        found["failing"] = sum(state == "failed" for state, _ in tiles)
    is_empty = selector and not tiles  # a mistyped label must not pass for good news
    return {
        "status": found,
        "verdict": Verdict("pending", f"No pipeline matches {selector}") if is_empty else _verdict(found),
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


def state_of(pipeline: PipelineSummary, standings: dict[str, str]) -> str:
    """One status for a pipeline."""
    last = pipeline["last_run"]["status"] if pipeline["last_run"] else "pending"
    return standings.get(pipeline["id"]) or ("paused" if pipeline["held_by"] else last)


def _just_finished(project: Project) -> list[runs.RunSummary]:
    """Asked for by status, so that a long queue cannot hide them."""
    found = [run for each in _ENDED for run in runs.search(project, status=each, limit=_LISTED)]
    return sorted(found, key=lambda run: run["ended_at"] or "", reverse=True)[:_LISTED]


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
