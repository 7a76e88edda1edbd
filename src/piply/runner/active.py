"""A run that this process owns: its progress, and the attempts that follow from it."""

from collections.abc import Collection

from piply.manifest.units import format_duration
from piply.plan import graph, selection
from piply.plan.graph import Node
from piply.runner import sharing, streaks, submit
from piply.runner.inputs import Inputs, RunValues, inputs_of
from piply.runner.lineage import Lineage
from piply.runner.progress import Progress
from piply.store import pipelines, runs, task_runs
from piply.store.database import Database
from piply.store.runs import Run
from piply.store.task_runs import TaskRun
from piply.supervisor.protocol import Exit, Output
from piply.tasks.attempt import Attempt


class ActiveRun:
    """Built from the store alone, so a new run and an adopted one are the same thing."""

    def __init__(self, db: Database, run: Run, now: float) -> None:
        self.run = run
        self.definition = pipelines.definition(db, run.definition)
        timeout = self.definition.get("timeout")
        self.deadline: float | None = (run.started_at or now) + timeout if timeout else None
        self._db = db
        self._inputs = inputs_of(run)
        self._values = RunValues(run, self.definition)
        self._upstream = _upstream_outputs(db, run)
        nodes = graph.expand(self.definition)
        recorded = task_runs.of_run(db, run.number) or _keep_successes(db, run, nodes, self._inputs)
        self._outputs = task_runs.outputs(db, run.number)
        self._unsaved_outputs: dict[str, Output] = {}
        self._lineage = Lineage(nodes, self._outputs)
        chosen = selected(nodes, self._inputs)
        self.progress = Progress(nodes, recorded, now, chosen)
        self._sharing = sharing.of(run.id, nodes, self.progress.tasks, self._outputs, chosen)

    def key(self, task: TaskRun) -> str:
        return task_runs.attempt_key(self.run.id, task.position, task.attempt)

    def attempt(self, task: TaskRun) -> Attempt:
        return (
            self._sharing.attempt(task.position, self._alone) if self._sharing else self._alone(task.position)
        )

    def unit(self, task: TaskRun) -> str | None:
        """The name of its group's process."""
        return self._sharing.unit_of.get(task.position) if self._sharing else None

    def take_finished_groups(self) -> list[str]:
        return self._sharing.take_finished() if self._sharing else []

    def _alone(self, position: int) -> Attempt:
        task, node = self.progress.tasks[position], self.progress.nodes[position]
        outputs, mapped = self._lineage.visible(node)
        ids = {"task_id": node.id, "task_run_id": f"{self._values.data['run_id']}-{node.id}"}
        context = {**self._values.context, "runtime_task_id": node.id}
        if node.entity_key is not None:
            context.update(
                template_task_id=node.template_id, entity_key=node.entity_key, entities=node.entities
            )
        return Attempt(
            key=self.key(task),
            task=node.task,
            secrets=self.definition.get("secrets", []),
            connections=self.definition.get("connections", {}),
            commit=self.run.commit_id,
            authored=self._values.authored,
            data={**self._values.data, **node.data, **ids},
            outputs={**self._upstream, **outputs} if self._upstream else outputs,
            mapped=mapped,
            upstream=self._upstream,
            context=context,
            run_id=self.run.id,
            debug=self._inputs.get("debug"),
        )

    def conclude(self, task: TaskRun, exit: Exit, now: float) -> None:
        if exit.output is not None and exit.status in ("success", "up_to_date"):
            self._outputs[task.task_id] = self._unsaved_outputs[task.task_id] = exit.output
        if self._sharing:
            self._sharing.conclude(task, exit)
        self.progress.conclude(task, exit, now)

    def reason_to_halt(self, now: float) -> str | None:
        if self.deadline is not None and now >= self.deadline and not self.run.cancel_reason:
            return f"the run timed out after {format_duration(self.definition['timeout'])}"
        return self.run.cancel_reason

    def save(self) -> None:
        task_runs.save(self._db, self.run.number, self.progress.take_changed())
        if self._unsaved_outputs:
            task_runs.save_outputs(self._db, self.run.number, self._unsaved_outputs)
            self._unsaved_outputs.clear()

    def end(self, now: float) -> None:
        """Record the verdict and queue what follows from it, in the caller's one transaction."""
        status, reason = self.progress.verdict()
        if status == "cancelled" and not self.run.cancel_reason:
            status = "failed"  # by its timeout
        ended = runs.end(self._db, self.run, now, status, reason)
        will_retry = status in ("failed", "interrupted") and self._may_retry()
        if not (will_retry or self._inputs.get("partial")):
            streaks.note_outcome(self._db, ended, now)
        if status == "success" and not self._inputs.get("partial"):
            for name in dict.fromkeys(self.definition.get("triggers_on_success", [])):
                submit.trigger_downstream(self._db, self.run, self._values, name, now)
        elif will_retry:
            policy = self.definition["retry"]
            submit.resubmit(
                self._db,
                self.run,
                now,
                policy.get("mode", "resume"),
                by_person=self.run.by_person,
                delay=policy.get("delay_seconds", 0),
                owner=self.run.owner,
            )

    def _may_retry(self) -> bool:
        if self.run.cancel_reason or self.run.try_number > self.definition.get("retry", {}).get(
            "attempts", 0
        ):
            return False
        return pipelines.get(self._db, self.run.pipeline_id, pruned_too=True).pruned_at is None


def selected(nodes: list[Node], inputs: Inputs) -> Collection[int] | None:
    """The positions that a run executes, or None for all."""
    return selection.with_upstream(nodes, inputs["task_id"]) if "task_id" in inputs else None


def _upstream_outputs(db: Database, run: Run) -> dict[str, Output] | None:
    """What the parent run made, over what it was given in its turn."""
    parent = runs.find(db, run.parent_run_id) if run.parent_run_id else None
    return (
        {**(_upstream_outputs(db, parent) or {}), **task_runs.outputs(db, parent.number)} if parent else None
    )


def _keep_successes(db: Database, run: Run, nodes: list[Node], inputs: Inputs) -> list[TaskRun]:
    """Copy into a resumed run the tasks that need not run again, with their outputs."""
    earlier = runs.find(db, inputs["resume_from"]) if "resume_from" in inputs else None
    if earlier is None:
        return []
    before = {task.task_id: task for task in task_runs.of_run(db, earlier.number)}
    again = selection.with_downstream(nodes, inputs["rerun"]) if "rerun" in inputs else set()
    kept = []
    for position in graph.start_order(nodes):
        node, task = nodes[position], before.get(nodes[position].id)
        # A task that went on despite a failure upstream saw only part of its input, so it runs again too.
        if task is None or task.failed or position in again or not again.isdisjoint(node.needs):
            again.add(position)
        elif task.succeeded:
            kept.append(_kept(node, task, earlier))
    outputs = task_runs.outputs(db, earlier.number)
    lost = sharing.must_run_again(nodes, again, outputs)
    kept = [task for task in kept if task.position not in lost]
    task_runs.save(db, run.number, kept)
    task_runs.save_outputs(
        db, run.number, {t.task_id: outputs[t.task_id] for t in kept if t.task_id in outputs}
    )
    return kept


def _kept(node: Node, task: TaskRun, earlier: Run) -> TaskRun:
    copy = TaskRun(node.position, node.id, node.priority, task.pool)
    copy.status, copy.details, copy.exit_code = task.status, task.details, task.exit_code
    copy.kept_from = task.kept_from or earlier.id
    copy.reason = f"kept from run {copy.kept_from}"
    return copy
