"""What differs between a run and its pipeline's last success before it."""

from typing import Any

from typing_extensions import TypedDict

from piply.operations.project import Project
from piply.operations.revisions import Revision, history
from piply.operations.runs import RunSummary, summary
from piply.plan import diff
from piply.plan.diff import Effect, Field
from piply.plan.redact import redact
from piply.runner.inputs import inputs_of
from piply.store import pipelines, runs, trends
from piply.store.runs import Run

_MOST_REVISIONS = 10


class Changes(TypedDict):
    last_good: RunSummary | None
    inputs: list[Field]
    """The commit, tenant, parameters and sensor values that differ."""
    definition: Effect | None
    revisions: list[Revision]
    """The newest ten between the two runs, whatever they changed."""


def since_last_good(project: Project, run_id: str) -> Changes:
    """What changed between the pipeline's last success before a run, and that run."""
    db = project.db
    with db.snapshot():
        run = runs.get(db, run_id)
        good = trends.last_success_before(db, run)
        if good is None:
            return {"last_good": None, "inputs": [], "definition": None, "revisions": []}
        old, new = _inputs(good), _inputs(run)
        between = history(project, _MOST_REVISIONS, before=run.revision + 1)
        return {
            "last_good": summary(project, good),
            "inputs": [
                Field(
                    path=".".join(path), before=redact(old.get(path), path), after=redact(new.get(path), path)
                )
                for path in old | new
                if old.get(path) != new.get(path)
            ],
            "definition": _definition_change(project, good, run),
            "revisions": [revision for revision in between if revision["number"] > good.revision],
        }


def _inputs(run: Run) -> dict[tuple[str, ...], Any]:
    inputs = inputs_of(run)
    groups = {
        "params": inputs.get("params", {}),
        "sensor": inputs.get("sensor", {}).get("values", {}),
        "inherited": inputs["inherited"]["data"] if "inherited" in inputs else {},
    }
    values: dict[tuple[str, ...], Any] = {("commit",): run.commit_id, ("tenant",): run.tenant_id}
    return values | {(group, name): value for group, given in groups.items() for name, value in given.items()}


def _definition_change(project: Project, good: Run, run: Run) -> Effect | None:
    if good.definition == run.definition:
        return None
    old, new = (pipelines.definition(project.db, each.definition) for each in (good, run))
    return diff.between(run.pipeline_id, old, new, run.created_at)
