"""What a pipeline object keeps of its runs on threads, in place of a state folder."""

import json
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

from piply.plan.graph import Node
from piply.runner import gaps
from piply.runner.inputs import RunValues
from piply.sdk.threads.setting import Setting, Stage
from piply.store.task_runs import TaskRun
from piply.supervisor.guest import functions
from piply.tasks.attempt import Attempt

_NEVER_MADE = gaps.Gap(
    "no successful run of this Pipeline object on threads, with this tenant and these parameters, has it",
    in_output=True,
    in_context=True,
)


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

    def lend(
        self, given: str, stage: Stage, selected: Collection[int], recall: Callable[[Node], TaskRun | None]
    ) -> dict[int, TaskRun]:
        """Put on the stage the values of the tasks that are left out. Raises InputError if one is missed.

        `recall` does that for a task that this object has not seen succeed, if it can.
        """
        known, values = self._runs.get(given, ({}, {}))
        nodes, lent, missing = stage.blueprint.nodes, {}, {}
        for node in gaps.lenders_of(nodes, selected):
            if node.id in values:
                stage.values[node.id] = values[node.id]
            if task := known.get(node.id) or recall(node):
                lent[node.position] = task
            elif node.task.get("enabled", True):
                missing[node.position] = _NEVER_MADE

        def reader(node: Node) -> tuple[Attempt, bool]:
            setting = Setting.alone(stage, node)
            function, args, kwargs = setting.call(resolved=False)
            return setting.attempt, functions.wants_context(function, len(args), kwargs)

        gaps.refuse(
            nodes, selected, missing | gaps.in_products(stage.blueprint.folder.path, lent, nodes), reader
        )
        return lent


def given_by(values: RunValues | None) -> str:
    """Equal for runs with the same tenant and parameters."""
    return json.dumps(values.bequest()["data"] if values else {}, sort_keys=True)
