"""Where a run of selected tasks gets the outputs of those that it leaves out."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any

from piply.errors import InputError, PiplyError
from piply.plan import graph
from piply.plan.definition import Definition
from piply.plan.graph import Node
from piply.runner import gaps
from piply.runner.attempts import Attempts
from piply.runner.inputs import RunValues, inputs_of
from piply.store import pipelines, runs, task_runs
from piply.store.database import Database
from piply.store.runs import Run
from piply.store.task_runs import TaskRun
from piply.supervisor.protocol import Output
from piply.tasks.attempt import Attempt
from piply.tasks.host import Host

_PAGE = 200
_NEVER_MADE = "no successful run with this tenant and these parameters has it"


def arrange(db: Database, run: Run, definition: Definition, *, anew: bool = True) -> Run:
    """Fix, for a run that is not queued yet, which earlier run lends each output, or only check on them.

    Raises InputError if a selected task could use an output that none has, or one that was overwritten.
    """
    nodes = graph.expand(definition)
    inputs = inputs_of(run)
    earlier = inputs.pop("borrowed", {})
    bare = run._replace(number=0, inputs=json.dumps(inputs))
    attempts = Attempts(db, bare, definition, nodes, lambda position: TaskRun(position, "", 0, None))
    chosen = attempts.selected or ()
    wanted = {node.id: node for node in gaps.lenders_of(nodes, chosen)}
    inputs["borrowed"] = _lenders(db, run, _given(attempts.values), set(wanted)) if anew else earlier
    tasks, outputs = load(db, inputs["borrowed"])
    missing = {
        node.position: gaps.Gap(
            "its value was only in its group's memory" if name in outputs else _NEVER_MADE,
            in_output=True,
            # If it failed or was skipped there, the context of a whole run lacked it too.
            in_context=name not in tasks or name in outputs,
        )
        for name, node in wanted.items()
        if node.task.get("enabled", True) and not (name in outputs and outputs[name].is_stored)
    }
    lent = {wanted[name].position: task for name, task in tasks.items()}
    reader = partial(_reader, attempts, Host(db.folder, os.environ))
    gaps.refuse(nodes, chosen, missing | gaps.in_products(db.folder.path, lent, nodes), reader)
    return run._replace(inputs=json.dumps(inputs))


def load(db: Database, borrowed: Mapping[str, Sequence[str]]) -> tuple[dict[str, TaskRun], dict[str, Output]]:
    """The lent tasks and their outputs."""
    tasks: dict[str, TaskRun] = {}
    outputs: dict[str, Output] = {}
    for run_id, listed in borrowed.items():
        lender, names = runs.find(db, run_id), set(listed)
        if lender is None:
            raise InputError(
                f"run {run_id}, which had the output of {listed[0]}, has been deleted. Start a new run."
            )
        for task in task_runs.of_run(db, lender.number):
            if task.task_id in names:
                tasks[task.task_id] = task
        outputs |= {
            name: each for name, each in task_runs.outputs(db, lender.number).items() if name in names
        }
    return tasks, outputs


def _lenders(db: Database, run: Run, given: Mapping[str, Any], wanted: set[str]) -> dict[str, list[str]]:
    """For each task, the newest successful run that had it, with the same tenant and parameters."""
    definition_of = cache(lambda digest: pipelines.definition(db, digest))
    ids_of = cache(lambda digest: {node.id for node in graph.expand(definition_of(digest))})
    found = {}
    for earlier in _successes(db, run) if wanted else ():
        if wanted.isdisjoint(ids_of(earlier.definition)):
            continue
        if _given(RunValues(earlier, definition_of(earlier.definition))) != given:
            continue
        if had := wanted.intersection(task.task_id for task in task_runs.of_run(db, earlier.number)):
            found[earlier.id] = sorted(had)
            wanted -= had
            if not wanted:
                break
    return found


def _successes(db: Database, run: Run) -> Iterator[Run]:
    before = None
    while page := runs.newest(
        db, pipeline_ids=[run.pipeline_id], status="success", before=before, limit=_PAGE
    ):
        yield from (earlier for earlier in page if earlier.tenant_id == run.tenant_id)
        before = page[-1].number


def _given(values: RunValues) -> Mapping[str, Any]:
    return values.bequest()["data"]


def _reader(attempts: Attempts, host: Host, node: Node) -> tuple[Attempt, bool]:
    from piply.tasks.ingredients import Ingredients
    from piply.tasks.prepare import scope_of

    attempt = attempts.of(node._replace(task={**node.task, "products": []}), "")
    with suppress(PiplyError, OSError):  # its code is on another machine
        return attempt, bool(Ingredients(attempt, host, scope_of(attempt, host)).code.context)
    return attempt, "function" in attempt.task
