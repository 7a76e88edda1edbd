"""The list of pipelines, and one pipeline."""

from itertools import groupby, islice
from statistics import median
from typing import Any

from piply.errors import NotFoundError, did_you_mean
from piply.operations import (
    describing,
    events,
    graphs,
    pipelines,
    resources,
    runs,
    schedules,
    sensors,
    trends,
)
from piply.operations.pipelines import PipelineDetail, PipelineSummary
from piply.operations.project import Project
from piply.plan.drawing import figure
from piply.web import charts, paging
from piply.web.links import url
from piply.web.pages.overview import state_of
from piply.web.words import shell

_PAGE = 60
_MOST_TASKS_IN_MANIFEST = 200
_LISTED = 8


def search(
    project: Project, q: str = "", selector: str = "", group: bool = False, page: int = 1
) -> dict[str, Any]:
    def heading(pipeline: PipelineSummary) -> str:
        return (pipeline["template"] or "") if group else ""

    with project.db.snapshot():
        found = [each for each in pipelines.search(project, selector) if mentions(each, q)]
        found.sort(key=lambda pipeline: (not heading(pipeline), heading(pipeline)))
        shown = paging.cut(found, page, _PAGE)
        recent = trends.recent(project, [pipeline["id"] for pipeline in shown.rows], 20)
        standings = trends.standings(project)
    return {
        "q": q,
        "selector": selector,
        "group": group,
        "page": shown,
        "groups": [(name, list(members)) for name, members in groupby(shown.rows, heading)],
        "recent": recent,
        "states": {pipeline["id"]: state_of(pipeline, standings) for pipeline in shown.rows},
    }


def mentions(pipeline: PipelineSummary, text: str) -> bool:
    names = f"{pipeline['id']} {pipeline['title'] or ''} {pipeline['template'] or ''}".casefold()
    return all(word in names for word in text.casefold().split())


def show(project: Project, pipeline_id: str, task: str = "", fold: bool = True) -> dict[str, Any]:
    with project.db.snapshot():
        pipeline = pipelines.show(project, pipeline_id)
        is_current = pipeline["pruned_at"] is None
        nodes = graphs.nodes_of(project, pipeline_id, pruned_too=True)
        trend = trends.recent(project, [pipeline_id], 48)[pipeline_id]
        variables = resources.variables(project, pipeline_id) if is_current else []
        shown = {
            "activity": describing.activity(project, pipeline),
            "state": state_of(pipeline, trends.standings(project)),
            "runs": runs.search(project, pipeline_id, limit=_LISTED),
            "upcoming": schedules.upcoming(project, pipeline_id, count=3) if pipeline["next_fire"] else [],
            "missed": schedules.missed(project, pipeline_id, 3),
            "sensors": sensors.search(project, pipeline_id) if is_current else [],
            "variables": variables,
            "events": events.search(project, f"pipeline/{pipeline_id}", limit=5),
        }
    node = next((node for node in nodes if task in (node.id, node.template_id)), None)
    tasks = pipeline["definition"]["tasks"]
    if task and not node:
        raise NotFoundError(f"pipeline '{pipeline_id}' has no task '{task}'.{did_you_mean(task, tasks)}")
    durations = [run["duration_s"] or 0 for run in trend if run["status"] == "success"]
    return shown | {
        "pipeline": pipeline,
        "graph": charts.graph(
            figure.of(nodes, fold=fold),
            [node.id, node.template_id] if node else [],
            lambda box: url("pipelines", pipeline_id, task=box.id, fold=None if fold else 0),
        ),
        "is_mapped": any(node.entity_key for node in nodes),
        "task": node and {node.template_id: tasks[node.template_id]},
        "trend": trend,
        "median": median(durations) if durations else None,
        "manifest": _manifest(pipeline["definition"]),
        "tasks_left_out": max(0, len(tasks) - _MOST_TASKS_IN_MANIFEST),
        "commands": _commands(pipeline, variables) if is_current else [],
    }


def _manifest(definition: dict[str, Any]) -> dict[str, Any]:
    """With its name first, and its tasks last, since they are the long part."""
    rest = {key: value for key, value in definition.items() if key != "tasks" and value not in ({}, [])}
    tasks = dict(islice(definition["tasks"].items(), _MOST_TASKS_IN_MANIFEST))
    return {"name": definition["name"], **rest, "tasks": tasks}


def _commands(pipeline: PipelineDetail, variables: list[resources.Variable]) -> list[str]:
    required = sorted({variable["name"] for variable in variables if variable["value"] is None})
    asked = (word for name in required for word in ("--param", f"{name}=VALUE"))
    switch = "resume" if pipeline["paused"] else "pause"
    return [shell("run", pipeline["id"], *asked), shell(switch, pipeline["id"])]
