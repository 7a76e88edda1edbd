"""Recorded resources in Kubernetes' shape: metadata, spec and status."""

import json
from typing import Any, Literal

from typing_extensions import TypedDict

from piply.errors import NotFoundError, did_you_mean
from piply.manifest.resource import API_VERSION
from piply.operations import troubles
from piply.operations.pipelines import Condition, conditions
from piply.operations.project import Project
from piply.plan import definition, labels, parameters
from piply.plan.redact import redact
from piply.plan.usage import BUILT_IN, TENANT
from piply.store import pipelines, resources
from piply.store.resources import Record
from piply.tasks import queries

Kind = Literal["pipeline", "deployment", "template", "workspace"]


class Metadata(TypedDict):
    name: str
    labels: dict[str, str]
    annotations: dict[str, str]
    generation: int


class ResourceStatus(TypedDict):
    observedGeneration: int
    conditions: list[Condition]
    source: str
    file: str
    line: int


class Resource(TypedDict):
    apiVersion: str
    kind: str
    metadata: Metadata
    spec: dict[str, Any]
    status: ResourceStatus


class Variable(TypedDict):
    name: str
    value: str | None
    source: str


def search(
    project: Project, kind: Kind, name: str | None = None, selector: str | None = None
) -> list[Resource]:
    """List the resources of a kind, or the one with a name. Pipelines include deployments."""
    db, now = project.db, project.clock()
    with db.snapshot():
        records = _records(project, kind, name)
        runnable = [pipelines.find(db, name)] if name else pipelines.current(db)
        by_key = {f"pipeline/{pipeline.name}": pipeline for pipeline in runnable if pipeline}
        wrong = troubles.current(project)
    found = []
    for record in records:
        resource = _resource(record)
        if pipeline := by_key.get(record.key):
            # A pipeline also changes with its template and its Workspace, and has its template's labels.
            resource["metadata"].update(
                {"generation": pipeline.generation, "labels": json.loads(pipeline.labels)}
            )
            resource["status"].update(
                {
                    "observedGeneration": pipeline.observed_generation,
                    "conditions": conditions(pipeline, wrong, now),
                }
            )
        found.append(resource)
    matches = labels.matcher(selector or "")
    return [resource for resource in found if matches(resource["metadata"]["labels"])]


def variables(project: Project, pipeline_id: str) -> list[Variable]:
    """A pipeline's variables and parameters, and where each gets its value."""
    db = project.db
    with db.snapshot():
        pipeline = pipelines.get(db, pipeline_id)
        defined = pipelines.definition(db, pipeline.definition)
        parts = [
            resources.find(db, f"pipeline/{pipeline.name}"),
            resources.find(db, f"template/{pipeline.template}"),
        ]
        parts += resources.of_kind(db, "workspace")
    sources = definition.provenance([part.resource for part in parts if part], pipeline.name)
    shown, required = redact(defined), parameters.required(defined)
    required.update(queries.required(project.folder, defined, pipeline.commit_id))
    data = {name: f"{{{name}}}" for name in BUILT_IN | required} | parameters.defaults(shown)
    values = {name: definition.fill(text, shown, data) for name, text in definition.authored(shown).items()}
    values = data | values | definition.tenant_values(defined, defined.get("tenant"))
    known: list[Variable] = [
        {"name": name, "value": values.get(name), "source": source}
        for name, source in sorted(sources.items())
    ]
    return known + [{"name": name, "value": None, "source": _how_given(name)} for name in sorted(required)]


def _how_given(name: str) -> str:
    if name.startswith("sensor_"):
        return "the sensor; in a manual run, --param"
    return f"required: pass it with {'--tenant' if name in TENANT else '--param'}"


def _records(project: Project, kind: Kind, name: str | None) -> list[Record]:
    prefix = "pipeline" if kind == "deployment" else kind
    named = resources.find(project.db, f"{prefix}/{name}") if name else None
    records = [named] if named else resources.of_kind(project.db, prefix)
    if kind == "deployment":
        records = [record for record in records if record.resource.kind == "PipelineDeployment"]
    if name and not (named and records):
        hint = did_you_mean(name, [record.name for record in records])
        raise NotFoundError(f"no {kind} is named '{name}'.{hint}")
    return records


def _resource(record: Record) -> Resource:
    resource = record.resource
    applied = Condition(type="Ready", status="True", reason="Applied", message="")
    return {
        "apiVersion": API_VERSION,
        "kind": resource.kind,
        "metadata": {
            "name": resource.name,
            "labels": resource.labels,
            "annotations": resource.annotations,
            "generation": record.generation,
        },
        "spec": redact(resource.spec),
        "status": {
            "observedGeneration": record.generation,
            "conditions": [applied],
            "source": record.source,
            "file": record.file,
            "line": record.line,
        },
    }
