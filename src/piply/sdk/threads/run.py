"""One run on threads, from its first hook to its results."""

import time
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from piply.errors import PiplyError
from piply.fresh.ledger import Outlook
from piply.operations import plans
from piply.operations.project import Project
from piply.plan import commands
from piply.plan.graph import Node
from piply.runner import results
from piply.runner.attempts import Attempts, selected
from piply.runner.forecast import forecast
from piply.runner.hooks import Hooks
from piply.runner.progress import Progress
from piply.sdk.blueprint import LIVE, Blueprint
from piply.sdk.report import Report, Step
from piply.sdk.request import Request, make_folder
from piply.sdk.threads import outcome, refusals
from piply.sdk.threads.crew import Crew
from piply.sdk.threads.memory import Memory, given_by
from piply.sdk.threads.performer import Performer
from piply.sdk.threads.setting import Setting, Stage
from piply.store.database import Database
from piply.store.runs import Run
from piply.store.task_runs import TaskRun
from piply.supervisor.guest import functions

if TYPE_CHECKING:
    from piply.sdk.threads.freshness import Freshness


class ThreadRun:
    """Raises InputError, before anything has started, for what it cannot do."""

    def __init__(
        self, blueprint: Blueprint, request: Request, memory: Memory, artifacts_dir: Path | None
    ) -> None:
        self._blueprint, self._request, self._memory = blueprint, request, memory
        subject = plans.Subject(blueprint.definition, None)
        self._run = plans.imagined(
            Project(blueprint.folder), subject, request.params, request.tenant, request.inputs
        )
        self._selected = selected(blueprint.nodes, request.inputs)
        self._stage = Stage(blueprint, self._attempts, artifacts_dir and artifacts_dir / self._run.id)
        if not blueprint.is_bare:
            refusals.check(blueprint, self._selected)
        has_values = request.params or request.tenant or not blueprint.is_bare
        self._given = given_by(self._stage.attempts.values if has_values else None)
        self._work = Progress(blueprint.nodes, [], time.time(), self._selected)
        self._lent: dict[int, TaskRun] = {}
        if self._selected is not None:
            with self._freshness(read_only=True) as freshness:
                recall = partial(self._recall, freshness)
                self._lent = memory.lend(self._given, self._stage, self._selected, recall)
        self._hooks = (
            Hooks(blueprint.definition, self._work, [], 0) if "hooks" in blueprint.definition else None
        )

    def execute(self, threads: int) -> Report:
        if self._stage.artifacts:
            make_folder(self._stage.artifacts)
        elif not self._blueprint.is_bare:
            refusals.check_without_artifacts(self._blueprint)
        threads = min(threads, self._blueprint.definition.get("max_parallel_tasks", threads))
        self._run = self._run._replace(status="running", started_at=time.time())
        with self._freshness(read_only=False) as freshness:
            try:
                self._see_through(Performer(self._stage, self._selected, freshness), threads)
            finally:
                ended = self._ended((self._hooks or self._work).verdict())
                if self._stage.artifacts:
                    results.write(str(self._stage.artifacts), self._results(ended))
        if ended.status == "success":
            self._memory.keep(self._given, self._tasks(), self._stage.values)
        return outcome.report(self._stage, ended, self._tasks())

    def statuses(self) -> dict[str, str]:
        return {task.task_id: task.status for task in self._tasks()}

    def foresee(self) -> list[Step]:
        def outlook(node: Node) -> Outlook:
            assert freshness
            try:
                return freshness.outlook(Setting(self._stage, node))
            except (PiplyError, OSError, SystemExit) as error:
                return Outlook([f"its products cannot be checked now: {error}"])

        with self._freshness(read_only=True) as freshness:
            steps = forecast(self._work, outlook, force=self._request.force, skips=self._skips)
        return [Step(step.node.id, step.action, step.reasons, self._command(step.node), "") for step in steps]

    def _see_through(self, performer: Performer, threads: int) -> None:
        pools = self._blueprint.workspace.get("pools", {})
        if not self._hooks:
            Crew(self._work, threads, pools, performer.perform).finish(performer.nudge)
            return
        try:
            while stage := self._hooks.stage(time.time(), cancelled=False):
                perform = performer.perform
                if stage is not self._work:
                    run = self._ended(self._hooks.before_closing()) if self._hooks.closing else self._run
                    offered = self._hooks.offered(self._stage.attempts.values.context, self._results(run))
                    perform = partial(performer.perform_hook, offered=offered)
                Crew(stage, threads, pools, perform).finish(performer.nudge)
        except KeyboardInterrupt:
            # This ends the tasks that an interrupted hook held back.
            self._hooks.stage(time.time(), cancelled=True)
            raise

    def _attempts(self) -> Attempts:
        def state_of(position: int) -> TaskRun:
            return self._lent.get(position) or self._work.tasks[position]

        with closing(Database(self._blueprint.folder, in_memory=True)) as db:
            return Attempts(db, self._run, self._blueprint.definition, self._blueprint.nodes, state_of)

    def _freshness(self, *, read_only: bool) -> "AbstractContextManager[Freshness | None]":
        if self._blueprint.is_bare or not any(node.task.get("products") for node in self._blueprint.nodes):
            return nullcontext()
        from piply.sdk.threads.freshness import Freshness

        return closing(Freshness(self._blueprint.folder, read_only=read_only))

    def _recall(self, freshness: "Freshness | None", node: Node) -> TaskRun | None:
        if freshness and node.task.get("products"):
            with suppress(PiplyError, OSError):  # its products are named by an output that is missing too
                return freshness.recall(Setting.alone(self._stage, node))
        return None

    def _skips(self, node: Node) -> str | None:
        from piply.tasks.prepare import unmet_condition

        if "run_if" in node.task and "outputs." not in node.task["run_if"]:
            with suppress(PiplyError, OSError):
                skip = unmet_condition(node.task, Setting(self._stage, node).scope)
                return skip and skip.reason
        return None

    def _command(self, node: Node) -> str:
        if node.task.get("module") != LIVE:
            values = self._stage.attempts.values
            return commands.describe(node.task, values.authored, {**values.bequest()["data"], **node.data})
        found = functions.describe(self._blueprint.live[node.task["function"]].function)
        return f"{found['func_module']}:{found['func_qualname']}"

    def _ended(self, verdict: tuple[str, str | None]) -> Run:
        status, reason = verdict
        return self._run._replace(status=status, reason=reason, ended_at=time.time())

    def _tasks(self) -> list[TaskRun]:
        tasks = self._work.tasks
        return tasks if self._selected is None else [tasks[position] for position in sorted(self._selected)]

    def _results(self, run: Run) -> results.Results:
        return outcome.document(
            self._stage, run, [*(self._hooks.tasks if self._hooks else ()), *self._tasks()]
        )
