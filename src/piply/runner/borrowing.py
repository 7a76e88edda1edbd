"""Where a run of selected tasks gets the outputs of those that it leaves out."""

import json
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from piply.errors import InputError, PiplyError
from piply.plan import graph, usage
from piply.plan.definition import Definition
from piply.plan.graph import Node
from piply.plan.order import reach, reverse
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


def arrange(db: Database, run: Run, definition: Definition) -> Run:
    """Fix, for a run that is not queued yet, which earlier run lends each output.

    Raises InputError if a selected task could use an output that none has.
    """
    nodes = graph.expand(definition)
    inputs = inputs_of(run)
    inputs.pop("borrowed", None)
    bare = run._replace(number=0, inputs=json.dumps(inputs))
    attempts = Attempts(db, bare, definition, nodes, lambda position: TaskRun(position, "", 0, None))
    chosen = attempts.selected or ()
    above = reach(chosen, lambda position: nodes[position].needs).difference(chosen)
    wanted = {nodes[each].id: each for each in above if not nodes[each].task.get("ephemeral")}
    inputs["borrowed"] = _lenders(db, run, _given(attempts.values), set(wanted))
    tasks, outputs = load(db, inputs["borrowed"])
    lacking = {
        position: name not in tasks or name in outputs
        for name, position in wanted.items()
        if nodes[position].task.get("enabled", True) and not (name in outputs and outputs[name].is_stored)
    }
    if lacking:
        _refuse_if_needed(db, nodes, attempts, chosen, lacking)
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


def _refuse_if_needed(
    db: Database, nodes: list[Node], attempts: Attempts, chosen: Collection[int], lacking: Mapping[int, bool]
) -> None:
    """`lacking` says of each task without an output whether a whole run would have given it one."""
    host = Host(db.folder, os.environ)
    names = {name for node in nodes for name in (node.id, node.template_id)}
    dependents = reverse([node.needs for node in nodes])
    for position in sorted(reach(lacking, dependents.__getitem__).intersection(chosen)):
        node = nodes[position]
        attempt = attempts.of(node._replace(task={**node.task, "products": []}), "")
        named = outputs_named(attempt, names)
        takes_all = _takes_context(attempt, host)
        above = reach(node.needs, lambda each: nodes[each].needs) if named or takes_all else set()
        for lender in map(nodes.__getitem__, sorted(above.intersection(lacking))):
            if (takes_all and lacking[lender.position]) or not named.isdisjoint(
                (lender.id, lender.template_id)
            ):
                raise InputError(
                    f"{node.id} needs the output of {lender.id}, which is not selected, and no successful "
                    f"run with this tenant and these parameters has it. Add --select '{lender.id}', "
                    f"or use --select '*{node.id}'."
                )


def outputs_named(attempt: Attempt, tasks: Collection[str]) -> set[str]:
    """A task's id may hold dots, so `outputs.a.b` may name `a` or `a.b`."""
    used = {
        name for text in usage.texts(attempt.task) for name in usage.reached(text, attempt.authored, tasks)
    }
    paths = [name.split(".")[1:] for name in used if usage.is_output(name)]
    return {".".join(path[:end]) for path in paths for end in range(1, len(path) + 1)}


def _takes_context(attempt: Attempt, host: Host) -> bool:
    from piply.tasks.ingredients import Ingredients
    from piply.tasks.prepare import scope_of

    with suppress(PiplyError, OSError):  # its code is on another machine
        return Ingredients(attempt, host, scope_of(attempt, host)).code.takes_context
    return "function" in attempt.task
