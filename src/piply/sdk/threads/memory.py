"""What a pipeline object keeps of its runs on threads, in place of a state folder."""

import json
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from piply.errors import InputError
from piply.plan.order import reach, reverse
from piply.runner import borrowing
from piply.runner.inputs import RunValues
from piply.sdk.threads.setting import Setting, Stage
from piply.store.task_runs import TaskRun
from piply.supervisor.guest import functions


class Memory:
    def __init__(self) -> None:
        self._runs: dict[str, tuple[dict[str, TaskRun], dict[str, Any]]] = {}

    def keep(self, given: str, tasks: Iterable[TaskRun], values: Mapping[str, Any]) -> None:
        """Of a successful run."""
        known, known_values = self._runs.setdefault(given, ({}, {}))
        for task in tasks:
            known[task.task_id] = task
            if task.task_id in values:
                known_values[task.task_id] = values[task.task_id]
            else:
                known_values.pop(task.task_id, None)

    def lend(self, given: str, stage: Stage, selected: Collection[int]) -> dict[int, TaskRun]:
        """Put on the stage the values of the tasks that are left out. Raises InputError if one is missed."""
        known, values = self._runs.get(given, ({}, {}))
        nodes = stage.blueprint.nodes
        above = reach(selected, lambda position: nodes[position].needs).difference(selected)
        wanted = {each: nodes[each].id for each in above if not nodes[each].task.get("ephemeral")}
        stage.values.update({name: values[name] for name in wanted.values() if name in values})
        lacking = {
            each
            for each, name in wanted.items()
            if name not in known and nodes[each].task.get("enabled", True)
        }
        if lacking:
            _refuse_if_needed(stage, selected, lacking)
        return {each: known[name] for each, name in wanted.items() if name in known}


def given_by(values: RunValues | None) -> str:
    """Equal for runs with the same tenant and parameters."""
    return json.dumps(values.bequest()["data"] if values else {}, sort_keys=True)


def _refuse_if_needed(stage: Stage, selected: Collection[int], lacking: set[int]) -> None:
    nodes = stage.blueprint.nodes
    names = {name for node in nodes for name in (node.id, node.template_id)}
    dependents = reverse([node.needs for node in nodes])
    for position in sorted(reach(lacking, dependents.__getitem__).intersection(selected)):
        setting = Setting(stage, nodes[position])
        named = borrowing.outputs_named(setting.attempt, names)
        function, args, kwargs = setting.call(resolved=False)
        takes_all = functions.wants_context(function, len(args), kwargs)
        for lender in stage.ancestors(setting.node)[0].values() if named or takes_all else ():
            if lender.position in lacking and (
                takes_all or not named.isdisjoint((lender.id, lender.template_id))
            ):
                raise InputError(
                    f"{setting.node.id} needs the output of {lender.id}, which is not selected, and no "
                    "successful run of this Pipeline object on threads, with this tenant and these "
                    f"parameters, has it. Select '{lender.id}' too, or '*{setting.node.id}'."
                )
