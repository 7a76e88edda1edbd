"""Runs that a state folder records, here or behind a controller: waiting for one, and reporting it."""

import json
import signal
from collections.abc import Callable
from contextlib import closing
from datetime import datetime
from functools import partial
from typing import Any, Concatenate, ParamSpec, TypeVar

from piply.errors import NotFoundError, PiplyError
from piply.operations import launch, runs
from piply.operations.following import Family, StandIn
from piply.operations.interruptions import Interruptions
from piply.operations.project import Project
from piply.operations.remote import Remote
from piply.operations.runs import TaskDetail
from piply.sdk.importable import script_as_module
from piply.sdk.report import Report, TaskReport
from piply.store import runs as stored_runs
from piply.store import task_runs
from piply.store.database import Database
from piply.store.folder import StateFolder

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class Records:
    def __init__(self, keeper: Project | Remote) -> None:
        self._keeper = keeper

    @property
    def keeper(self) -> Project | Remote:
        project = self._keeper
        if isinstance(project, Project) and project.db.in_memory and project.folder.exists():
            project.close()  # someone else has created the state since
        return project

    def close(self) -> None:
        self._keeper.close()

    def call(
        self,
        operation: Callable[Concatenate[Project, Arguments], Result],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result:
        if isinstance(keeper := self.keeper, Project):
            return operation(keeper, *args, **kwargs)
        return keeper.call(operation, *args, **kwargs)

    def see_through(self, queue: Callable[[], str]) -> str:
        """Wait for the run that `queue` gives and all that follows from it. Gives its last try's id."""
        is_ignored = signal.getsignal(signal.SIGINT) is signal.SIG_IGN
        with Interruptions([] if is_ignored else [signal.SIGINT]) as interruptions:
            family = Family([run_id := queue()], lambda each, cursor: self.call(runs.progress, each, cursor))
            stand_in = StandIn(self.keeper if isinstance(self.keeper, Project) else None)
            with closing(stand_in.follow(family)) as news:
                for _ in interruptions.heed(family, news, lambda each: self.call(launch.cancel, each)):
                    pass
        if interruptions.heard:
            signal.raise_signal(signal.SIGINT)
        return family.last_try(run_id)["id"]

    def report(self, run_id: str, *, with_values: bool = False) -> Report:
        """Its outputs are read on first use: as the command line shows them, or as the values themselves."""
        run = self.call(runs.show, run_id)
        folder = self.keeper.folder if isinstance(self.keeper, Project) else None
        read = partial(_value, folder) if folder and with_values else self._shown

        def describe(task: TaskDetail) -> TaskReport:
            started, ended = (
                datetime.fromisoformat(each) if each else None
                for each in (task["started_at"], task["ended_at"])
            )
            return TaskReport(
                task["id"],
                task["status"],
                task["reason"],
                task["attempt"],
                started,
                ended,
                task["details"].get("traceback"),
                None,
                partial(read, run["id"], task["id"]),
            )

        artifacts = folder.artifacts(run["id"]) if folder else None
        tasks = {task["id"]: task for task in run["tasks"]}
        return Report(
            run["id"], run["pipeline_id"], (run["status"], run["reason"]), artifacts, tasks, describe
        )

    def _shown(self, run_id: str, task_id: str) -> Any:
        return self.call(runs.output, run_id, task_id)["value"]


def _value(folder: StateFolder, run_id: str, task_id: str) -> Any:
    """Unpickling runs the tasks' code, so this is only for the process that holds their pipeline."""
    from piply.supervisor.guest import outputs

    with closing(Database(folder)) as db:
        output = task_runs.outputs(db, stored_runs.get(db, run_id).number, task_id).get(task_id)
    if output is None or output.shown == "<ephemeral>":
        return None
    if output.cut:
        raise PiplyError(f"the output of {task_id} was too large and was cut. Pass it in a file instead.")
    if not output.is_stored:
        raise NotFoundError(f"the value of {task_id} was only in the memory of its process: {output.shown}")
    if output.pickle or output.file:
        try:
            with script_as_module():
                return outputs.load(output.pickle, output.file, str(folder.path))
        except SystemExit as refusal:  # how a task's process reports a missing unserializer
            raise NotFoundError(f"the output of {task_id} cannot be read: {refusal}") from None
    return json.loads(output.json or "")
