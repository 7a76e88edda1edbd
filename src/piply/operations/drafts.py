"""Runs of a definition that nobody has applied. They are recorded like any other, and declare nothing."""

from collections.abc import Mapping

from piply.errors import InputError
from piply.manifest.resource import Resource
from piply.operations.project import Project
from piply.plan.definition import Definition, digest
from piply.runner.inputs import Inputs
from piply.runner.submit import submit
from piply.store import definitions, pipelines, settings
from piply.store.definitions import Runnable


def run(
    project: Project,
    resource: Resource,
    definition: Definition,
    params: Mapping[str, str],
    tenant_id: str | None,
    inputs: Inputs,
) -> str:
    """Queue a run and give its id. Unless this is just what is applied, it triggers and alerts nothing."""
    _require_pools(project, definition)
    project.create()
    db, now = project.db, project.clock()
    draft = Runnable(resource, definition, digest(definition), 0, len(definition["tasks"]))
    with db.transaction():
        definitions.put_draft(db, draft, now)
        pipeline = pipelines.get(db, resource.name, pruned_too=True)
        if pipeline.pruned_at is not None or pipeline.definition != draft.digest:
            pipeline = pipeline._replace(definition=draft.digest, commit_id=None)
            inputs = {**inputs, "partial": True, "draft": True}
        return submit(
            db, pipeline, now, "manual", by_person=True, params=params, tenant_id=tenant_id, inputs=inputs
        ).id


def _require_pools(project: Project, definition: Definition) -> None:
    """A pool is shared with other runs, so only the recorded one can hold a task back."""
    recorded = settings.get(project.db, settings.WORKSPACE).get("pools", {})
    for name, task in definition["tasks"].items():
        if "pool" in task and task["pool"] not in recorded:
            raise InputError(f"task '{name}' uses the pool '{task['pool']}': apply its Workspace first.")
