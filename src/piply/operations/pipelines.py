"""Reading pipelines."""

import json
from functools import lru_cache
from typing import Any

from typing_extensions import TypedDict

from piply.operations import troubles
from piply.operations.project import Project
from piply.operations.times import iso
from piply.plan import graph, labels, schedule
from piply.store import events, pipelines, runs, slots
from piply.store.database import Database
from piply.store.pipelines import Pipeline


class LastRun(TypedDict):
    id: str
    status: str
    time: str


class PipelineSummary(TypedDict):
    id: str
    kind: str
    template: str | None
    title: str | None
    labels: dict[str, str]
    generation: int
    task_count: int
    sensor_count: int
    schedule: str | None
    """In words."""
    next_fire: str | None
    enabled: bool
    paused: bool
    held_by: str | None
    """Why it would not start by itself, if it would not."""
    last_run: LastRun | None


class Condition(TypedDict):
    type: str
    status: str
    reason: str
    message: str


class PipelineDetail(PipelineSummary):
    observed_generation: int
    revision: int
    commit: str | None
    file: str
    pruned_at: str | None
    paused_until: str | None
    conditions: list[Condition]
    definition: dict[str, Any]
    """With its template and the Workspace folded in."""


class TaskSummary(TypedDict):
    id: str
    template_id: str
    entity_key: str | None
    type: str
    title: str | None
    priority: int
    pool: str | None
    enabled: bool
    depends_on: list[str]


def search(
    project: Project, selector: str | None = None, after: str | None = None, limit: int | None = None
) -> list[PipelineSummary]:
    """List pipelines and deployments by name. `after` is the last name of the page before."""
    db = project.db
    with db.snapshot():
        found = [pipeline for pipeline in matching(db, selector) if after is None or pipeline.name > after]
        summarise = _Summaries(db, project.clock())
    return list(map(summarise, found[:limit]))


def show(project: Project, pipeline_id: str) -> PipelineDetail:
    """One pipeline, with its conditions and resolved definition."""
    from piply.plan.redact import redact

    db, now = project.db, project.clock()
    with db.snapshot():
        pipeline = pipelines.get(db, pipeline_id, pruned_too=True)
        return {
            **_Summaries(db, now, pipeline_id)(pipeline),
            "observed_generation": pipeline.observed_generation,
            "revision": pipeline.revision,
            "commit": pipeline.commit_id,
            "file": pipeline.file,
            "pruned_at": iso(pipeline.pruned_at),
            "paused_until": iso(pipeline.paused_until) if pipeline.operator_paused(now) else None,
            "conditions": conditions(pipeline, troubles.current(project), now),
            "definition": redact(pipelines.definition(db, pipeline.definition)),
        }


def tasks(project: Project, pipeline_id: str) -> list[TaskSummary]:
    """A pipeline's tasks after expansion, in the order in which one slot would start them."""
    db = project.db
    nodes = graph.expand(pipelines.definition(db, pipelines.get(db, pipeline_id).definition))
    return [task_summary(nodes[position], nodes) for position in graph.start_order(nodes)]


def task_summary(node: graph.Node, nodes: list[graph.Node]) -> TaskSummary:
    return {
        "id": node.id,
        "template_id": node.template_id,
        "entity_key": node.entity_key,
        "type": node.task["type"],
        "title": node.task.get("title"),
        "priority": node.priority,
        "pool": node.task.get("pool"),
        "enabled": node.task.get("enabled", True),
        "depends_on": [nodes[need].id for need in node.needs],
    }


def matching(db: Database, selector: str | None) -> list[Pipeline]:
    if not selector:
        return pipelines.current(db)
    matches = labels.matcher(selector)
    return [pipeline for pipeline in pipelines.current(db) if matches(json.loads(pipeline.labels))]


def conditions(pipeline: Pipeline, wrong: list[events.Trouble], now: float) -> list[Condition]:
    own = (f"pipeline/{pipeline.name}/", f"sensor/{pipeline.name}/")
    trouble = next((trouble for trouble in wrong if f"{trouble.subject}/".startswith(own)), None)
    if pipeline.pruned_at is not None:
        ready = ("False", "Pruned", "only its history is left")
    elif trouble:
        ready = ("False", trouble.reason, trouble.message)
    elif pipeline.observed_generation != pipeline.generation:
        ready = ("Unknown", "NotObserved", f"no controller has seen generation {pipeline.generation} yet")
    else:
        ready = ("True", "Reconciled", f"generation {pipeline.generation} is live")
    if pipeline.paused(now):
        cause = "PausedByOperator" if pipeline.operator_paused(now) else "PausedByManifest"
        paused = ("True", cause, pipeline._replace(enabled=True, pruned_at=None).hold(now) or "")
    else:
        paused = ("False", "NotPaused", "")
    return [
        Condition(type=kind, status=status, reason=reason, message=message)
        for kind, (status, reason, message) in (("Ready", ready), ("Paused", paused))
    ]


class _Summaries:
    """Reads once what the summaries of many pipelines need."""

    def __init__(self, db: Database, now: float, only: str | None = None) -> None:
        self._now = now
        self._next_slots = slots.next_slots(db)
        self._last_runs = runs.last_of_each_pipeline(db, only)

    def __call__(self, pipeline: Pipeline) -> PipelineSummary:
        held_by = pipeline.hold(self._now)
        last = self._last_runs.get(pipeline.name)
        return {
            "id": pipeline.name,
            "kind": pipeline.kind,
            "template": pipeline.template,
            "title": pipeline.title,
            "labels": dict(_labels(pipeline.labels)),
            "generation": pipeline.generation,
            "task_count": pipeline.task_count,
            "sensor_count": pipeline.sensor_count,
            "schedule": pipeline.schedule and _in_words(pipeline.schedule),
            "next_fire": None if held_by else iso(self._next_slots.get(pipeline.name)),
            "enabled": bool(pipeline.enabled),
            "paused": held_by is not None and pipeline.paused(self._now),
            "held_by": held_by,
            "last_run": {"id": last[0], "status": last[1], "time": iso(last[2])} if last else None,
        }


_labels = lru_cache(maxsize=1024)(json.loads)


@lru_cache(maxsize=1024)
def _in_words(recorded: str) -> str:
    return schedule.describe(json.loads(recorded))
