"""A run that this process owns: its progress, and the attempts that follow from it."""

from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

from piply.manifest.units import format_duration
from piply.plan import graph, selection
from piply.plan.graph import Node
from piply.runner import results, sharing, streaks, submit
from piply.runner.attempts import Attempts, selected
from piply.runner.inputs import Inputs, inputs_of
from piply.runner.progress import Progress
from piply.store import pipelines, runs, task_runs
from piply.store.database import Database
from piply.store.runs import Run
from piply.store.task_runs import TaskRun
from piply.supervisor.protocol import Exit, Output
from piply.tasks.attempt import Attempt

if TYPE_CHECKING:
    from piply.runner.hooks import Hooks


class ActiveRun:
    """Built from the store alone, so a new run and an adopted one are the same thing."""

    def __init__(self, db: Database, run: Run, now: float) -> None:
        self.run = run
        self.definition = pipelines.definition(db, run.definition)
        timeout = self.definition.get("timeout")
        self.deadline: float | None = (run.started_at or now) + timeout if timeout else None
        self._db = db
        self._inputs = inputs_of(run)
        nodes = graph.expand(self.definition)
        chosen = selected(nodes, self._inputs)
        recorded = task_runs.of_run(db, run.number, hooks=True) or _keep_successes(
            db, run, nodes, chosen, self._inputs
        )
        self._work = self.progress = Progress(
            nodes, [task for task in recorded if task.position >= 0], now, chosen
        )
        """The stage that it is at: its tasks, or a hook before or after them."""
        self._attempts = Attempts(db, run, self.definition, nodes, self._work.tasks.__getitem__)
        self._unsaved_outputs: dict[str, Output] = {}
        self._sharing = sharing.of(run.id, nodes, self._work.tasks, self._attempts.outputs, chosen)
        self._ending: tuple[Run, Iterator[None]] | None = None
        self._hooks: Hooks | None = None
        if "hooks" in self.definition:
            from piply.runner import hooks

            self._hooks = hooks.Hooks(
                self.definition, self._work, [task for task in recorded if task.position < 0], now
            )
            self.next_stage(now)

    def key(self, task: TaskRun) -> str:
        position = self._hooks.position(task) if self._hooks and self._in_hook else task.position
        return task_runs.attempt_key(self.run.id, position, task.attempt)

    def attempt(self, task: TaskRun) -> Attempt:
        if self._hooks and self._in_hook:
            return self._hook_attempt(self._hooks, task)
        return (
            self._sharing.attempt(task.position, self._alone) if self._sharing else self._alone(task.position)
        )

    def unit(self, task: TaskRun) -> str | None:
        """The name of its group's process."""
        return self._sharing.unit_of.get(task.position) if self._sharing and not self._in_hook else None

    def take_finished_groups(self) -> list[str]:
        return self._sharing.take_finished() if self._sharing else []

    @property
    def _in_hook(self) -> bool:
        return self.progress is not self._work

    def _alone(self, position: int) -> Attempt:
        return self._attempts.of(self._work.nodes[position], self.key(self._work.tasks[position]))

    def _hook_attempt(self, hooks: "Hooks", task: TaskRun) -> Attempt:
        attempt = self._attempts.of(self.progress.nodes[0]._replace(position=-1), self.key(task))
        run = self._judged(hooks.before_closing(), task.started_at) if hooks.closing else self.run
        report = results.of_run(self._db, run, self._work.nodes, self._recorded())
        return attempt._replace(offered=hooks.offered(attempt.context, report))

    def conclude(self, task: TaskRun, exit: Exit, now: float) -> None:
        if self.deadline and exit.status == "failed" and min(now, exit.ended_at or 0) >= self.deadline:
            # With no owner there, its supervisor enforced the run's timeout as if it were the task's own.
            exit = exit._replace(status="cancelled", reason=self.reason_to_halt(now))
        if not self._in_hook:
            if exit.output is not None and exit.status in ("success", "up_to_date"):
                self._attempts.outputs[task.task_id] = self._unsaved_outputs[task.task_id] = exit.output
            if self._sharing:
                self._sharing.conclude(task, exit)
        self.progress.conclude(task, exit, now)

    def next_stage(self, now: float) -> bool:
        """Move on to a hook, or from one to the tasks. Says whether anything is left to run."""
        stage = self._hooks and self._hooks.stage(now, cancelled=bool(self.run.cancel_reason))
        if self._hooks and stage:
            self.progress = stage
            if self._hooks.closing:
                self.deadline = None  # `on_failure` must be able to report a timeout
        return bool(stage)

    def reason_to_halt(self, now: float) -> str | None:
        if self.deadline is not None and now >= self.deadline and not self.run.cancel_reason:
            return f"the run timed out after {format_duration(self.definition['timeout'])}"
        return self.run.cancel_reason

    def save(self) -> None:
        task_runs.save(self._db, self.run.number, (self._hooks or self._work).take_changed())
        if self._unsaved_outputs:
            task_runs.save_outputs(self._db, self.run.number, self._unsaved_outputs)
            self._unsaved_outputs.clear()

    def write_results(self, now: float) -> bool:
        """Write more of the finished run's results, and say whether they are complete."""
        if not self._ending:
            ended = self._judged((self._hooks or self._work).verdict(), now)
            self._ending = ended, results.publishing(self._db, ended, self._work.nodes, self._recorded())
        return not any(True for _ in self._ending[1])

    def _recorded(self) -> list[TaskRun]:
        chosen, tasks = self._attempts.selected, self._work.tasks
        own = tasks if chosen is None else [tasks[position] for position in sorted(chosen)]
        return [*self._hooks.tasks, *own] if self._hooks else own

    def _judged(self, verdict: tuple[str, str | None], now: float | None) -> Run:
        status, reason = verdict
        if status == "cancelled" and not self.run.cancel_reason:
            status = "failed"  # by its timeout
        return self.run._replace(status=status, reason=reason, ended_at=now)

    def end(self, now: float) -> None:
        """After `write_results`: record the verdict and queue what follows, in the caller's transaction."""
        assert self._ending
        judged, _ = self._ending
        status = judged.status
        ended = runs.end(self._db, self.run, judged.ended_at or now, status, judged.reason)
        will_retry = status in ("failed", "interrupted") and self._may_retry()
        if not (will_retry or self._inputs.get("partial")):
            streaks.note_outcome(self._db, ended, now)
        if status == "success" and not self._inputs.get("partial"):
            for name in dict.fromkeys(self.definition.get("triggers_on_success", [])):
                submit.trigger_downstream(self._db, self.run, self._attempts.values, name, now)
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
        attempts = self.definition.get("retry", {}).get("attempts", 0)
        if self.run.cancel_reason or self.run.try_number > attempts:
            return False
        pipeline = pipelines.get(self._db, self.run.pipeline_id, pruned_too=True)
        return pipeline.pruned_at is None or "draft" in self._inputs


def _keep_successes(
    db: Database, run: Run, nodes: list[Node], chosen: Collection[int] | None, inputs: Inputs
) -> list[TaskRun]:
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
        is_undone = task.failed if task else chosen is None or position in chosen
        if is_undone or position in again or not again.isdisjoint(node.needs):
            again.add(position)
        elif task and task.succeeded:
            kept.append(_kept(node, task, earlier))
    outputs = task_runs.outputs(db, earlier.number)
    from piply.runner import gaps

    again |= gaps.to_remake(db.folder.path, nodes, kept, again)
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
