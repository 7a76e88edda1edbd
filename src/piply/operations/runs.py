"""Reading runs."""

import json
from typing import Any

from typing_extensions import TypedDict

from piply.errors import NotFoundError, did_you_mean
from piply.operations import waiting
from piply.operations.pipelines import TaskSummary, matching, task_summary
from piply.operations.project import Project
from piply.operations.times import iso
from piply.plan import graph
from piply.plan.definition import HOOKS
from piply.runner.attempts import selected
from piply.runner.inputs import inputs_of
from piply.store import pipelines, revisions, runs, task_runs
from piply.store.database import Database
from piply.store.runs import Run
from piply.store.task_runs import TaskRun

Status = runs.Status


class RunSummary(TypedDict):
    id: str
    pipeline_id: str
    status: str
    reason: str | None
    trigger: str
    scheduled_for: str | None
    try_number: int
    retry_of: str | None
    parent_run_id: str | None
    tenant_id: str | None
    revision: int
    commit: str | None
    created_at: str
    started_at: str | None
    ended_at: str | None
    duration_s: float | None


class AttemptSummary(TypedDict):
    attempt: int
    status: str
    reason: str | None
    exit_code: int | None
    ready_at: str | None
    started_at: str | None
    ended_at: str | None
    duration_s: float | None


class TaskDetail(TaskSummary, AttemptSummary):
    kept_from: str | None
    earlier_attempts: list[AttemptSummary]
    details: dict[str, Any]


class RunDetail(RunSummary):
    logical_time: str
    params: dict[str, str]
    sensor: dict[str, Any]
    """The values that a sensor gave it, such as `sensor_file`."""
    commit_author: str | None
    commit_subject: str | None
    followers: list[RunSummary]
    """Its retries, and the runs that it triggered."""
    tasks: list[TaskDetail]


class TaskChange(AttemptSummary):
    id: str
    earlier_attempts: list[AttemptSummary]


class RunProgress(TypedDict):
    run: RunSummary
    held: bool
    """It cannot start until its pipeline is resumed."""
    followers: list[str]
    changes: list[TaskChange]
    cursor: int


class TaskOutput(TypedDict):
    value: Any
    """The output itself, or masked text that describes it."""
    exact: bool
    cut: bool


def search(
    project: Project,
    pipeline_id: str | None = None,
    status: Status | None = None,
    tenant_id: str | None = None,
    selector: str | None = None,
    before: str | None = None,
    limit: int = 50,
) -> list[RunSummary]:
    """List runs, newest first. `before` is the last id of the page before."""
    db = project.db
    with db.snapshot():
        names = [pipelines.get(db, pipeline_id, pruned_too=True).name] if pipeline_id else None
        if selector:
            names = [found.name for found in matching(db, selector) if pipeline_id in (None, found.name)]
        number = runs.get(db, before).number if before else None
        page = runs.newest(
            db, pipeline_ids=names, status=status, tenant_id=tenant_id, before=number, limit=limit
        )
        return [summary(project, run) for run in page]


def show(project: Project, run_id: str) -> RunDetail:
    """One run, with its tasks."""
    db = project.db
    with db.snapshot():
        run = runs.get(db, run_id)
        tasks = RunTasks(project, run)
        return detail(project, run, list(map(tasks.detail, tasks.states)))


def detail(project: Project, run: Run, tasks: list[TaskDetail]) -> RunDetail:
    from piply.plan.redact import redact

    db = project.db
    revision = revisions.of_commit(db, run.commit_id) if run.commit_id else None
    return {
        **summary(project, run),
        "logical_time": iso(run.logical_time),
        "params": redact(dict(inputs_of(run).get("params", {}))),
        "sensor": redact(dict(inputs_of(run).get("sensor", {}).get("values", {}))),
        "commit_author": revision.commit_author if revision else None,
        "commit_subject": revision.commit_subject if revision else None,
        "followers": [summary(project, follower) for follower in runs.followers(db, run.id)],
        "tasks": tasks,
    }


def progress(project: Project, run_id: str, cursor: int = -1) -> RunProgress:
    """What has happened in a run since the `cursor` of an earlier answer."""
    db = project.db
    with db.snapshot():
        run = runs.get(db, run_id)
        changed = sorted(
            task_runs.of_run(db, run.number, changed_after=cursor, hooks=True), key=lambda task: task.change
        )
        return {
            "run": summary(project, run),
            "held": waiting.hold_on(project, run) is not None,
            "followers": [follower.id for follower in runs.followers(db, run.id)] if run.ended_at else [],
            "changes": [
                {"id": task.task_id, **_attempt(task.this_attempt()), "earlier_attempts": _earlier(task)}
                for task in changed
            ],
            "cursor": changed[-1].change if changed else cursor,
        }


def output(project: Project, run_id: str, task_id: str) -> TaskOutput:
    """What a task returned or printed, with secrets masked."""
    db = project.db
    run = runs.get(db, run_id)
    found = task_runs.outputs(db, run.number, task_id).get(task_id)
    if found is None:
        task = task_named(db, run, task_id)[0]
        raise NotFoundError(f"task '{task_id}' has no output: it is {task.status}")
    if found.shown is None and found.json is not None:
        return {"value": json.loads(found.json), "exact": not found.cut, "cut": found.cut}
    return {"value": found.shown, "exact": False, "cut": found.cut}


def task_named(db: Database, run: Run, task_id: str) -> list[TaskRun]:
    """The task or hook, or each instance of a mapped task."""
    nodes = graph.expand(pipelines.definition(db, run.definition))
    positions = {node.position for node in nodes if task_id in (node.id, node.template_id)}
    found = [
        task
        for task in task_runs.of_run(db, run.number, hooks=True)
        if (task.position in positions if positions else task.task_id == task_id)
    ]
    if not found:
        hint = "" if positions else did_you_mean(task_id, {node.template_id for node in nodes})
        raise NotFoundError(f"run {run.id} has no task '{task_id}'{' yet' * (run.status == 'queued')}.{hint}")
    return found


def summary(project: Project, run: Run) -> RunSummary:
    return {
        "id": run.id,
        "pipeline_id": run.pipeline_id,
        "status": run.status,
        "reason": waiting.run_reason(project, run),
        "trigger": run.trigger,
        "scheduled_for": iso(run.scheduled_for),
        "try_number": run.try_number,
        "retry_of": run.retry_of,
        "parent_run_id": run.parent_run_id,
        "tenant_id": run.tenant_id,
        "revision": run.revision,
        "commit": run.commit_id,
        "created_at": iso(run.created_at),
        "started_at": iso(run.started_at),
        "ended_at": iso(run.ended_at),
        "duration_s": _duration(run.started_at, run.ended_at),
    }


class RunTasks:
    """The tasks of a run. Describing one costs more than reading it, so that waits until it is asked for."""

    def __init__(self, project: Project, run: Run, *, hooks: bool = False) -> None:
        definition = pipelines.definition(project.db, run.definition)
        nodes = graph.expand(definition)
        # Hooks come last, where their negative positions point.
        self.nodes = nodes + [
            graph.Node(position, name, name, {"type": "hook"}, 0, (), None, {}, {})
            for position, name in enumerate(HOOKS, -len(HOOKS))
        ]
        self.states = {task.position: task for task in task_runs.of_run(project.db, run.number, hooks=hooks)}
        if run.status == "queued":
            chosen = selected(nodes, inputs_of(run))
            for node in nodes if chosen is None else [nodes[position] for position in sorted(chosen)]:
                self.states[node.position] = TaskRun(
                    node.position, node.id, node.priority, node.task.get("pool")
                )
        self._reason = waiting.TaskReasons(project, definition, self.states)

    def detail(self, position: int) -> TaskDetail:
        node, task = self.nodes[position], self.states[position]
        return {
            **task_summary(node, self.nodes),
            **_attempt(task.this_attempt()),
            "priority": task.priority,
            "reason": self._reason(node),
            "kept_from": task.kept_from,
            "earlier_attempts": _earlier(task),
            "details": dict(task.details),
        }


def _earlier(task: TaskRun) -> list[AttemptSummary]:
    return list(map(_attempt, task.earlier_attempts))


def _attempt(stored: dict[str, Any]) -> AttemptSummary:
    return {
        "attempt": stored["attempt"],
        "status": stored["status"],
        "reason": stored["reason"],
        "exit_code": stored["exit_code"],
        "ready_at": iso(stored["ready_at"]),
        "started_at": iso(stored["started_at"]),
        "ended_at": iso(stored["ended_at"]),
        "duration_s": _duration(stored["started_at"], stored["ended_at"]),
    }


def _duration(start: float | None, end: float | None) -> float | None:
    return None if start is None or end is None else round(max(0.0, end - start), 6)
