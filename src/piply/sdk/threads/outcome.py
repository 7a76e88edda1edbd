"""Tells how a run on threads went: as a report, and as `run_results.json` with its logs."""

from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial

from piply.runner import results
from piply.sdk.blueprint import LIVE
from piply.sdk.report import Report, TaskReport
from piply.sdk.request import caller
from piply.sdk.threads.setting import InProducts, Stage
from piply.store.runs import Run
from piply.store.task_runs import TaskRun
from piply.supervisor.guest import functions


def report(stage: Stage, run: Run, tasks: Sequence[TaskRun]) -> Report:
    by_name, verdict = {task.task_id: task for task in tasks}, (run.status, run.reason)
    return Report(run.id, run.pipeline_id, verdict, stage.artifacts, by_name, partial(_described, stage))


def document(stage: Stage, run: Run, tasks: Sequence[TaskRun]) -> results.Results:
    """`tasks` include its hooks."""
    blueprint = stage.blueprint
    for task in tasks:
        is_hook = task.position < 0
        spec = blueprint.definition["hooks"][task.task_id] if is_hook else blueprint.nodes[task.position].task
        is_live = spec.get("module") == LIVE
        if call := blueprint.live[spec["function"]] if is_live else stage.called.get(task.task_id):
            task.details = {**task.details, **functions.describe(call.function)}
    return results.document(run, caller(), blueprint.nodes, tasks, partial(_log, stage))


def _log(stage: Stage, task: TaskRun) -> str | None:
    """What threads print goes to the process's own output, so a log only says what went wrong."""
    if not (stage.artifacts and (task.failed or task.status == "skipped")):
        return None
    path = stage.artifacts / "logs" / f"{task.position}.log"
    path.parent.mkdir(exist_ok=True)
    text = f"{task.task_id} {task.status}: {task.reason}\n{task.details.get('traceback', '')}"
    path.write_text(text, encoding="utf-8", errors="backslashreplace")
    return str(path)


def _described(stage: Stage, task: TaskRun) -> TaskReport:
    def output() -> object:
        value = stage.values.get(task.task_id)
        return value.read() if type(value) is InProducts else value

    started, ended = (
        datetime.fromtimestamp(each, UTC) if each else None for each in (task.started_at, task.ended_at)
    )
    has_failed = task.status == "failed"
    return TaskReport(
        task.task_id,
        task.status,
        task.reason,
        task.attempt,
        started,
        ended,
        task.details.get("traceback") if has_failed else None,
        stage.exceptions.get(task.task_id) if has_failed else None,
        output,
    )
