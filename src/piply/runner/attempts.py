"""Describes the attempts of one run, whether it is under way or only being planned."""

from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from piply.plan import groups, selection
from piply.plan.definition import Definition
from piply.plan.graph import Node
from piply.runner.inputs import Inputs, RunValues, inputs_of
from piply.runner.lineage import Lineage
from piply.store import revisions, runs, task_runs
from piply.store.database import Database
from piply.store.runs import Run
from piply.store.task_runs import TaskRun
from piply.supervisor.protocol import Output
from piply.tasks.attempt import Attempt

if TYPE_CHECKING:
    from piply.fresh.basis import Bases, Mark


class Attempts:
    """Raises InputError if the run lacks a parameter, or an earlier run that it builds on."""

    def __init__(
        self,
        db: Database,
        run: Run,
        definition: Definition,
        nodes: list[Node],
        state_of: Callable[[int], TaskRun],
    ) -> None:
        self._run, self._definition, self._nodes, self._state_of = run, definition, nodes, state_of
        self._inputs = inputs_of(run)
        self.values = RunValues(run, definition)
        self.selected = selected(nodes, self._inputs)
        self.outputs = task_runs.outputs(db, run.number)
        """The caller adds to them as tasks end."""
        self._borrowed: Mapping[str, TaskRun] = {}
        if "borrowed" in self._inputs:
            from piply.runner import borrowing

            self._borrowed, outputs = borrowing.load(db, self._inputs["borrowed"])
            self.outputs.update(outputs)
        self._upstream = _upstream_outputs(db, run)
        self._repository = revisions.repository(db, run.commit_id) if run.commit_id else None
        self._lineage = Lineage(nodes, self.outputs)

    def of(self, node: Node, key: str) -> Attempt:
        outputs, mapped = self._lineage.visible(node)
        ids = {"task_id": node.id, "task_run_id": f"{self.values.data['run_id']}-{node.id}"}
        context = {**self.values.context, "runtime_task_id": node.id}
        if node.entity_key is not None:
            context.update(
                template_task_id=node.template_id, entity_key=node.entity_key, entities=node.entities
            )
        attempt = Attempt(
            key=key,
            task=node.task,
            secrets=self._definition.get("secrets", []),
            connections=self._definition.get("connections", {}),
            commit=self._run.commit_id,
            authored=self.values.authored,
            data={**self.values.data, **node.data, **ids},
            outputs={**self._upstream, **outputs} if self._upstream else outputs,
            mapped=mapped,
            upstream=self._upstream,
            context=context,
            run_id=self._run.id,
            debug=self._inputs.get("debug"),
            repository=self._repository,
        )
        if not node.task.get("products"):
            return attempt
        inside = [self._nodes[each] for each in sorted(groups.ephemerals(self._nodes, node))]
        return attempt._replace(
            basis=self._bases.of(node),
            force=node.position in self._forced,
            inner=[self.of(each, key) for each in inside],
            ephemerals=[each.id for each in inside],
        )

    @cached_property
    def _forced(self) -> Collection[int]:
        if self._inputs.get("force"):
            return range(len(self._nodes))
        return (
            selection.with_downstream(self._nodes, self._inputs["rerun"]) if "rerun" in self._inputs else ()
        )

    @cached_property
    def _bases(self) -> "Bases":
        from piply.fresh.basis import Bases

        return Bases(self._nodes, self._mark, self._is_old)

    def _mark(self, position: int) -> "Mark":
        from piply.fresh.basis import EPHEMERAL, untracked

        node = self._nodes[position]
        task = self._borrowed.get(node.id) or self._state_of(position)
        if task.succeeded and "fresh" in task.details:
            mark: Mark = task.details["fresh"]
            return mark
        if node.task.get("ephemeral") and (task.succeeded or self._is_old(position)):
            return {"token": EPHEMERAL}
        if task.status == "skipped" and not task.after_failure:
            return {"token": "skipped"}
        return untracked(self._run.id)

    def _is_old(self, position: int) -> bool:
        is_left_out = self.selected is not None and position not in self.selected
        return is_left_out or self._state_of(position).kept_from is not None


def selected(nodes: list[Node], inputs: Inputs) -> Collection[int] | None:
    """The positions that a run executes, or None for all. A task brings its ephemeral functions."""
    if "select" in inputs:
        chosen = selection.select(nodes, inputs["select"], inputs["exclude"])
        return chosen.union(*(groups.ephemerals(nodes, nodes[position]) for position in chosen))
    return selection.with_upstream(nodes, inputs["task_id"]) if "task_id" in inputs else None


def _upstream_outputs(db: Database, run: Run) -> dict[str, Output] | None:
    """What the parent run made, over what it was given in its turn."""
    parent = runs.find(db, run.parent_run_id) if run.parent_run_id else None
    return (
        {**(_upstream_outputs(db, parent) or {}), **task_runs.outputs(db, parent.number)} if parent else None
    )
