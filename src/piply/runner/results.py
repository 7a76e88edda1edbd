"""`run_results.json`: how a run went, for other programs. `document` and `write` need no database."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Literal

from typing_extensions import TypedDict

from piply import __version__
from piply.plan import graph
from piply.plan.graph import Node
from piply.store import events, pipelines, resources, runs, task_runs
from piply.store.database import Database
from piply.store.runs import Run
from piply.store.task_runs import TaskRun

FILE_NAME = "run_results.json"
_FAILED = ("failed", "interrupted")


class TaskResult(TypedDict):
    """One task. The `func_` keys are null unless it is a function."""

    name: str
    status: str
    reason: str | None
    attempts: int
    started_at: str | None
    ended_at: str | None
    duration_s: float | None
    thread_name: str | None
    """The thread, supervisor or worker that ran it."""
    depends_on: list[str]
    func_module: str | None
    func_qualname: str | None
    func_source_path: str | None
    func_source_line: int | None
    error: str | None
    traceback: str | None
    log_path: str | None
    """Of its last attempt. A task that failed or was skipped always has one."""


class Results(TypedDict):
    """One finished run. Times are ISO 8601, in UTC."""

    schema_version: Literal[1]
    run_id: str
    workflow_name: str
    status: str
    reason: str | None
    started_at: str | None
    ended_at: str | None
    duration_s: float | None
    python_version: str
    piply_version: str
    caller_path: str | None
    """The manifest that declares the pipeline, or the script that ran it."""
    tasks: list[TaskResult]
    hooks: list[TaskResult]


def document(
    run_id: str,
    name: str,
    verdict: tuple[str, str | None],
    times: tuple[float | None, float | None],
    caller_path: str | None,
    nodes: Sequence[Node],
    tasks: Iterable[TaskRun],
    log_of: Callable[[TaskRun], str | None],
) -> Results:
    """`tasks` with a negative position are hooks."""
    results: dict[bool, list[TaskResult]] = {False: [], True: []}
    for task in tasks:
        results[task.position < 0].append(_task(task, nodes, log_of(task)))
    return {
        "schema_version": 1,
        "run_id": run_id,
        "workflow_name": name,
        "status": verdict[0],
        "reason": verdict[1],
        "started_at": _moment(times[0]),
        "ended_at": _moment(times[1]),
        "duration_s": _seconds(*times),
        "python_version": sys.version.split()[0],
        "piply_version": __version__,
        "caller_path": caller_path,
        "tasks": results[False],
        "hooks": results[True],
    }


def write(folder: str, results: Results) -> None:
    """A reader finds the whole file or none."""
    os.makedirs(folder, exist_ok=True)
    unfinished = f"{folder}/.{FILE_NAME}.{os.urandom(4).hex()}"
    try:
        with open(unfinished, "xb") as file:
            file.write(json.dumps(results, check_circular=False).encode() + b"\n")
        os.replace(unfinished, f"{folder}/{FILE_NAME}")
    except OSError:
        with suppress(OSError):
            os.unlink(unfinished)
        raise


def of_run(db: Database, run: Run, nodes: Sequence[Node], tasks: Iterable[TaskRun]) -> Results:
    declared = resources.find(db, f"pipeline/{run.pipeline_id}")
    is_file = declared and (run.commit_id or not declared.file.startswith("<"))
    caller = str(db.folder.locate(declared.file, run.commit_id)) if declared and is_file else None
    times = run.started_at, run.ended_at
    return document(
        run.id, run.pipeline_id, (run.status, run.reason), times, caller, nodes, tasks, _Logs(db, run).of
    )


def publish(db: Database, run: Run, nodes: Sequence[Node], tasks: Iterable[TaskRun]) -> None:
    """Call it in the transaction that ends the run: whoever sees the end then finds the file."""
    try:
        write(f"{db.folder.runs}/{run.id}/artifacts", of_run(db, run, nodes, tasks))
    except OSError as error:
        message = f"{FILE_NAME} of run {run.id} could not be written: {error.strerror}"
        events.record(
            db, run.ended_at or 0, f"pipeline/{run.pipeline_id}", "ResultsLost", message, warning=True
        )


def publish_stored(db: Database, run_id: str) -> None:
    """For a run that no owner saw to its end."""
    run = runs.get(db, run_id)
    if run.ended_at is not None and not db.in_memory:
        tasks = task_runs.of_run(db, run.number, hooks=True)
        publish(db, run, graph.expand(pipelines.definition(db, run.definition)) if tasks else [], tasks)


def cancel(db: Database, run: Run, now: float, reason: str) -> None:
    """Cancel a run. One that is only queued ends at once, and gets its results."""
    runs.cancel(db, run, now, reason)
    publish_stored(db, run.id)


def _task(task: TaskRun, nodes: Sequence[Node], log: str | None) -> TaskResult:
    details = task.details
    spec, needs = (nodes[task.position].task, nodes[task.position].needs) if task.position >= 0 else ({}, ())
    is_function = "function" in spec
    has_failed = task.status in _FAILED
    return {
        "name": task.task_id,
        "status": task.status,
        "reason": task.reason,
        "attempts": task.attempt,
        "started_at": _moment(task.started_at),
        "ended_at": _moment(task.ended_at),
        "duration_s": _seconds(task.started_at, task.ended_at),
        "thread_name": task.place if task.attempt else None,
        "depends_on": [nodes[need].id for need in needs],
        # Of a function that was never loaded, all that is known is how its manifest names it.
        "func_module": details.get("func_module", spec.get("module") if is_function else None),
        "func_qualname": details.get("func_qualname", spec.get("function")),
        "func_source_path": details.get("func_source_path", spec.get("path") if is_function else None),
        "func_source_line": details.get("func_source_line"),
        "error": details.get("error", task.reason) if has_failed else None,
        "traceback": details.get("traceback") if has_failed else None,
        "log_path": log,
    }


class _Logs:
    """A log exists only once something is printed, so a silent failure is given one that holds its reason."""

    def __init__(self, db: Database, run: Run) -> None:
        self._folder = f"{db.folder.runs}/{run.id}"
        os.makedirs(self._folder, exist_ok=True)
        self._present = set(os.listdir(self._folder))

    def of(self, task: TaskRun) -> str | None:
        if (name := f"{task.position}.{task.attempt}.log") in self._present:
            return f"{self._folder}/{name}"
        if not (task.failed or task.status == "skipped"):
            return None
        path = f"{self._folder}/{task.position}.0.log"  # no attempt has this number
        with open(path, "w", encoding="utf-8") as file:
            file.write(f"{task.task_id} {task.status}: {task.reason}\n")
        return path


def _moment(instant: float | None) -> str | None:
    return None if instant is None else datetime.fromtimestamp(instant, UTC).isoformat()


def _seconds(start: float | None, end: float | None) -> float | None:
    return None if start is None or end is None else round(max(0.0, end - start), 6)
