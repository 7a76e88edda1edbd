"""Every way in which a run joins the queue. The caller holds a transaction."""

import json
import os
from collections.abc import Mapping
from typing import Any

from piply.plan.definition import Definition
from piply.runner.inputs import Inputs, RunValues, inputs_of
from piply.store import events, pipelines, runs
from piply.store.database import Database
from piply.store.pipelines import Pipeline
from piply.store.runs import Run
from piply.tasks import queries

_ID_LETTERS = "0123456789abcdefghjkmnpqrstvwxyz"


def submit(
    db: Database,
    pipeline: Pipeline,
    now: float,
    trigger: str,
    *,
    by_person: bool = False,
    params: Mapping[str, str] = {},
    tenant_id: str | None = None,
    scheduled_for: float | None = None,
    sensor: Mapping[str, Any] | None = None,
    inputs: Inputs | None = None,
    parent: Run | None = None,
    owner: str | None = None,
) -> Run:
    """Queue a run of the pipeline as it is now."""
    inputs = {**(inputs or {}), "params": params}
    if sensor:
        inputs["sensor"] = sensor
        if sensor.get("task_id"):
            inputs["task_id"] = sensor["task_id"]
    logical_time = parent.logical_time if parent else scheduled_for
    run = Run(
        number=0,
        id=new_id(),
        pipeline_id=pipeline.name,
        definition=pipeline.definition,
        revision=pipeline.revision,
        commit_id=pipeline.commit_id,
        trigger=trigger,
        by_person=by_person,
        scheduled_for=scheduled_for,
        logical_time=now if logical_time is None else logical_time,
        try_number=1,
        retry_of=None,
        parent_run_id=parent.id if parent else None,
        tenant_id=named_tenant(tenant_id, params) or pipelines.tenant(db, pipeline.definition),
        inputs=json.dumps(inputs),
        owner=owner,
        not_before=None,
        created_at=now,
    )
    return _queue(db, _with_loans(db, run) if "select" in inputs else run)


def named_tenant(tenant_id: str | None, params: Mapping[str, str]) -> str | None:
    return tenant_id or params.get("tenant_id") or params.get("tenant")


def resubmit(
    db: Database,
    earlier: Run,
    now: float,
    mode: str,
    *,
    by_person: bool,
    rerun: str | None = None,
    latest: Pipeline | None = None,
    delay: float = 0,
    owner: str | None = None,
) -> Run:
    """Queue the next try of a finished run, with its definition unless `latest` gives another."""
    run = earlier._replace(
        **Run._field_defaults,  # all that came of the earlier try
        id=new_id(),
        trigger="retry",
        by_person=by_person,
        try_number=earlier.try_number + 1,
        retry_of=earlier.id,
        inputs=json.dumps(_retry_inputs(earlier, mode, rerun)),
        owner=owner,
        not_before=now + delay if delay else None,
        created_at=now,
    )
    if latest:
        run = run._replace(definition=latest.definition, revision=latest.revision, commit_id=latest.commit_id)
    if "select" in inputs_of(run):
        run = _with_loans(db, run, anew=bool(latest))
    return _queue(db, run)


def _with_loans(db: Database, run: Run, *, anew: bool = True) -> Run:
    """A retry sees what the first try saw, so it keeps that try's lenders, which must still be there."""
    from piply.runner import borrowing

    if anew or run.by_person:
        return borrowing.arrange(db, run, pipelines.definition(db, run.definition), anew=anew)
    borrowing.load(db, inputs_of(run)["borrowed"])
    return run


def _retry_inputs(earlier: Run, mode: str, rerun: str | None) -> Inputs:
    inputs = inputs_of(earlier)
    if mode == "startover" or earlier.started_at is not None:
        inputs.pop("resume_from", None)
        inputs.pop("rerun", None)
    if mode == "startover":
        inputs.pop("first_run_id", None)
        inputs["force"] = True
        return inputs
    inputs.setdefault("first_run_id", earlier.id)
    inputs.setdefault("resume_from", earlier.id)  # a try that never started passes on what it would have kept
    if rerun:
        inputs["rerun"] = rerun
    return inputs


def trigger_downstream(db: Database, parent: Run, values: RunValues, name: str, now: float) -> None:
    pipeline = pipelines.find(db, name)
    if pipeline is None or pipeline.pruned_at is not None or not pipeline.enabled:
        why = pipeline.hold(now) if pipeline else "it does not exist"
        message = f"run {parent.id} of {parent.pipeline_id} did not trigger {name}: {why}"
        events.record(db, now, f"pipeline/{name}", "TriggerSkipped", message, warning=True)
        return
    inputs = Inputs(inherited=values.bequest())
    submit(
        db,
        pipeline,
        now,
        "pipeline",
        tenant_id=parent.tenant_id,
        inputs=inputs,
        parent=parent,
        owner=parent.owner,
    )


def _queue(db: Database, run: Run) -> Run:
    # A person can be told now. Any other run records what it lacks, by failing when it starts.
    if run.by_person:
        run = checked(db, run, pipelines.definition(db, run.definition))
    return runs.insert(db, run)


def checked(db: Database, run: Run, definition: Definition) -> Run:
    """Raises InputError unless the run has all that its tasks and their `.sql` files require."""
    if queried := queries.required(db.folder, definition, run.commit_id):
        run = run._replace(inputs=json.dumps({**inputs_of(run), "queried": queried}))
    RunValues(run, definition)
    return run


def new_id() -> str:
    return "".join(_ID_LETTERS[byte % 32] for byte in os.urandom(12))
