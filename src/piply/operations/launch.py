"""Starting, retrying and cancelling runs."""

import json
from collections.abc import Mapping
from typing import Any, Literal

from piply.errors import ConflictError, InputError
from piply.operations import debugging
from piply.operations.project import Project
from piply.operations.runs import RunSummary, summary
from piply.plan import graph, selection
from piply.runner import results
from piply.runner.attempts import selected
from piply.runner.inputs import Inputs, inputs_of
from piply.runner.submit import resubmit, submit
from piply.store import pipelines, runs
from piply.store.database import Database
from piply.store.runs import Run

Mode = Literal["resume", "startover"]


class Retried(RunSummary):
    outdated: bool
    """The pipeline has changed since the definition that this run uses."""


def run(
    project: Project,
    pipeline_id: str,
    params: dict[str, Any] | None = None,
    tenant_id: str | None = None,
    debug: str | None = None,
    select: list[str] | None = None,
    exclude: list[str] | None = None,
    force: bool = False,
) -> RunSummary:
    """Queue a run, of all tasks or of those selected. With `force`, none counts as up to date.

    With `debug: later`, a function's failure is saved for `piply debug`.
    """
    inputs = choice(select, exclude, force)
    if debug:
        inputs["debug"] = debugging.accept(debug)
    trigger = "api" if project.over_http else "manual"
    return _queue(project, pipeline_id, trigger, params or {}, tenant_id, inputs)


def run_task(
    project: Project,
    pipeline_id: str,
    task_id: str,
    params: dict[str, Any] | None = None,
    tenant_id: str | None = None,
) -> RunSummary:
    """Queue a run of one task and what it depends on. It triggers nothing downstream."""
    return _queue(
        project, pipeline_id, "task", params or {}, tenant_id, {"task_id": task_id, "partial": True}
    )


def retry(
    project: Project, run_id: str, mode: Mode = "resume", task_id: str | None = None, latest: bool = False
) -> Retried:
    """Queue another try of a finished run. `task_id` and its dependents run again in any case."""
    db = project.db
    with db.transaction():
        earlier = runs.get(db, run_id)
        _refuse_needless_retry(db, earlier, keeps_all=mode == "resume" and not task_id)
        pipeline = pipelines.get(db, earlier.pipeline_id, pruned_too=not latest)
        nodes = graph.expand(pipelines.definition(db, (pipeline if latest else earlier).definition))
        # Called for their errors: the tasks that are named must exist in this definition.
        selected(nodes, inputs_of(earlier))
        if task_id:
            selection.with_downstream(nodes, task_id)
        queued = resubmit(
            db,
            earlier,
            project.clock(),
            mode,
            by_person=True,
            rerun=task_id,
            latest=pipeline if latest else None,
        )
    outdated = (queued.definition, queued.commit_id) != (pipeline.definition, pipeline.commit_id)
    return {**summary(project, queued), "outdated": outdated}


def cancel(project: Project, run_id: str) -> RunSummary:
    """Cancel a queued or running run."""
    db = project.db
    with db.transaction():
        found = runs.get(db, run_id)
        if found.ended_at is not None:
            raise ConflictError(f"run {found.id} has already ended: {found.status}{_instead(db, found)}")
        results.cancel(db, found, project.clock(), f"{project.author} cancelled the run")
    return summary(project, runs.get(db, found.id))


def choice(select: list[str] | None, exclude: list[str] | None, force: bool) -> Inputs:
    inputs = (
        Inputs(select=select or [], exclude=exclude or [], partial=True) if select or exclude else Inputs()
    )
    return {**inputs, "force": True} if force else inputs


def as_text(params: Mapping[str, Any]) -> dict[str, str]:
    """Parameters as the command line would give them."""
    try:
        return {
            name: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, allow_nan=False)
            for name, value in params.items()
        }
    except (TypeError, ValueError) as error:
        raise InputError(f"a parameter must be text or JSON: {error}") from None


def _queue(
    project: Project,
    name: str,
    trigger: str,
    params: Mapping[str, Any],
    tenant_id: str | None,
    inputs: Inputs,
) -> RunSummary:
    db = project.db
    with db.transaction():
        pipeline = pipelines.get(db, name)
        if "task_id" in inputs:  # an unknown task is refused now, not when the run starts
            selected(graph.expand(pipelines.definition(db, pipeline.definition)), inputs)
        queued = submit(
            db,
            pipeline,
            project.clock(),
            trigger,
            by_person=True,
            params=as_text(params),
            tenant_id=tenant_id,
            inputs=inputs,
        )
    return summary(project, queued)


def _refuse_needless_retry(db: Database, earlier: Run, *, keeps_all: bool) -> None:
    if earlier.ended_at is None:
        raise ConflictError(f"run {earlier.id} is still {earlier.status}: wait for it, or cancel it")
    if earlier.status == "success" and keeps_all:
        raise ConflictError(
            f"run {earlier.id} succeeded: name a task, or use the mode startover, to run it again"
        )
    for other in runs.tries(db, earlier.id):
        if other.ended_at is None:
            raise ConflictError(f"run {earlier.id} is being retried already, as {other.id}")
        if other.status == "success" and other.number > earlier.number and keeps_all:
            raise ConflictError(f"run {earlier.id} was retried as {other.id}, which succeeded")


def _instead(db: Database, ended: Run) -> str:
    """The run that was probably meant: its retry, else another of its pipeline."""
    for other in runs.tries(db, ended.id):
        if other.ended_at is None:
            return f". Its retry {other.id} is {other.status}."
    others = runs.active(db, ended.pipeline_id, "running")
    return f". The run {others[0].id} of the same pipeline is running." if others else ""
