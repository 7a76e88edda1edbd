"""What a run would do, and why. Nothing runs and nothing is written."""

import json
import os
from collections.abc import Mapping
from contextlib import closing, suppress
from typing import Any, NamedTuple

from typing_extensions import TypedDict

from piply.errors import NotFoundError, PiplyError, did_you_mean
from piply.fresh.ledger import Outlook
from piply.operations import apply
from piply.operations.applying.proposal import Options
from piply.operations.applying.snapshot import Snapshot
from piply.operations.launch import as_text, choice
from piply.operations.project import Project
from piply.plan import commands, graph, usage
from piply.plan.definition import Definition
from piply.plan.graph import Node
from piply.plan.redact import redact
from piply.runner import borrowing
from piply.runner.attempts import Attempts, selected
from piply.runner.forecast import Action, Step, forecast
from piply.runner.inputs import Inputs, inputs_of
from piply.runner.progress import Progress
from piply.runner.submit import checked, named_tenant, new_id
from piply.store import pipelines
from piply.store.runs import Run
from piply.tasks.host import Host
from piply.tasks.incremental import Incremental
from piply.tasks.prepare import scope_of, unmet_condition

_UNKNOWN_YET = ("run_id", "task_run_id", "ts", "ts_nodash")


class PlannedTask(TypedDict):
    id: str
    type: str
    priority: int
    depends_on: list[str]
    command: str
    """With variables and parameters filled in. Secrets, the environment and outputs stay as written."""
    action: Action
    reasons: list[str]
    diff: str
    """Of the source that has changed since its products were made."""


class Plan(TypedDict):
    pipeline_id: str
    tasks: list[PlannedTask]
    """In the order in which they would start, one at a time."""
    borrowed: dict[str, list[str]]
    """By the run that would lend their outputs, the tasks that are left out."""


class Subject(NamedTuple):
    definition: Definition
    commit: str | None


def plan(
    project: Project,
    pipeline_id: str,
    params: dict[str, Any] | None = None,
    tenant_id: str | None = None,
    select: list[str] | None = None,
    exclude: list[str] | None = None,
    force: bool = False,
) -> Plan:
    """Show which tasks a run with these arguments would execute, and why."""
    return of(project, recorded(project, pipeline_id), params, tenant_id, choice(select, exclude, force))


def recorded(project: Project, name: str) -> Subject:
    pipeline = pipelines.get(project.db, name)
    return Subject(pipelines.definition(project.db, pipeline.definition), pipeline.commit_id)


def proposed(project: Project, snapshot: Snapshot, name: str) -> Subject:
    """The pipeline as `piply run` would find it, having applied this snapshot."""
    step = apply.plan(project, snapshot, Options(implicit=True)).transition
    if name not in (definitions := step.resolved.definitions):
        raise NotFoundError(f"no pipeline is named '{name}'.{did_you_mean(name, definitions)}")
    return Subject(definitions[name], step.checkout)


def of(
    project: Project,
    subject: Subject,
    params: Mapping[str, Any] | None,
    tenant_id: str | None,
    inputs: Inputs,
) -> Plan:
    """Raises InputError where `run` would."""
    run = imagined(project, subject, as_text(params or {}), tenant_id, inputs)
    run = checked(project.db, run, subject.definition)
    if "select" in inputs:
        run = borrowing.arrange(project.db, run, subject.definition)
    with closing(_Rehearsal(project, run, subject.definition)) as rehearsal:
        tasks = rehearsal.tasks()
    return {"pipeline_id": run.pipeline_id, "tasks": tasks, "borrowed": inputs_of(run).get("borrowed", {})}


def imagined(
    project: Project, subject: Subject, params: Mapping[str, str], tenant_id: str | None, inputs: Inputs
) -> Run:
    now = project.clock()
    return Run(
        number=0,
        id=new_id(),
        pipeline_id=subject.definition["name"],
        definition="",
        revision=0,
        commit_id=subject.commit,
        trigger="manual",
        by_person=True,
        scheduled_for=None,
        logical_time=now,
        try_number=1,
        retry_of=None,
        parent_run_id=None,
        tenant_id=named_tenant(tenant_id, params) or subject.definition.get("tenant"),
        inputs=json.dumps({**inputs, "params": params}),
        owner=None,
        not_before=None,
        created_at=now,
    )


class _Rehearsal:
    """Asks of each task's attempt what its executor would."""

    def __init__(self, project: Project, run: Run, definition: Definition) -> None:
        self._inputs = inputs_of(run)
        self._nodes = graph.expand(definition)
        self._progress = Progress(self._nodes, [], 0, selected(self._nodes, self._inputs))
        self._attempts = Attempts(project.db, run, definition, self._nodes, self._progress.tasks.__getitem__)
        self._host = Host(project.folder, os.environ)
        self._incremental = Incremental(self._host, read_only=True)
        self._task_ids = definition["tasks"].keys()
        self._undecided: set[int] = set()

    def close(self) -> None:
        self._incremental.close()

    def tasks(self) -> list[PlannedTask]:
        force = self._inputs.get("force", False)
        return [*map(self._shown, forecast(self._progress, self._foresee, force=force, skips=self._skips))]

    def _foresee(self, node: Node) -> Outlook:
        if "queue" in node.task:
            return Outlook(["only its worker can tell whether it is up to date"])
        try:
            outlook = self._incremental.outlook(self._attempts.of(node, ""))
        except PiplyError as error:
            return Outlook([f"its products cannot be checked now: {error}"])
        if outlook.output and not self._inputs.get("force"):
            self._attempts.outputs[node.id] = outlook.output
        if self._awaits_outputs(node):  # not known yet, which is not the same as changed
            known = [reason for reason in outlook.reasons if not reason.startswith("{outputs.")]
            return outlook._replace(reasons=known or outlook.reasons)
        return outlook

    def _skips(self, node: Node) -> str | None:
        if "run_if" not in node.task:
            return None
        attempt = self._attempts.of(node, "")
        text = usage.Text(("run_if",), node.task["run_if"], usage.CONDITION)
        with suppress(PiplyError, OSError):
            reads_outputs = any(map(usage.is_output, usage.reached(text, attempt.authored, self._task_ids)))
            if not ("queue" in node.task or (reads_outputs and self._awaits_outputs(node))):
                skip = unmet_condition(node.task, scope_of(attempt, self._host))
                return skip and skip.reason
        self._undecided.add(node.position)
        return None

    def _awaits_outputs(self, node: Node) -> bool:
        return any(self._progress.tasks[need].status == "success" for need in node.needs)

    def _shown(self, step: Step) -> PlannedTask:
        node, values = step.node, self._attempts.values
        data = {
            **values.data,
            **node.data,
            "task_id": node.id,
            "project_root": str(self._host.folder.project),
        }
        known = {name: value for name, value in data.items() if name not in _UNKNOWN_YET}
        reasons = step.reasons
        if node.position in self._undecided:
            reasons = [*reasons, f"it is skipped unless {node.task['run_if']}"]
        return {
            "id": node.id,
            "type": node.task["type"],
            "priority": node.priority,
            "depends_on": [self._nodes[need].id for need in node.needs],
            "command": commands.describe(node.task, values.authored, known),
            "action": step.action,
            "reasons": reasons,
            "diff": redact(step.diff),
        }
