"""`run_results.json`: how a run went, for other programs. `document` and `write` need no database."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Literal

from typing_extensions import TypedDict

from piply import __version__
from piply.plan import graph
from piply.plan.graph import Node
from piply.runner.inputs import inputs_of
from piply.store import events, pipelines, resources, runs, task_runs
from piply.store.database import Database
from piply.store.runs import Run
from piply.store.task_runs import TaskRun

FILE_NAME = "run_results.json"
_OPENING = '{"schema_version": 1, "run_id": '
_AT_ONCE = 2000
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
    run: Run,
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
        "run_id": run.id,
        "workflow_name": run.pipeline_id,
        "status": run.status,
        "reason": run.reason,
        "started_at": _moment(run.started_at),
        "ended_at": _moment(run.ended_at),
        "duration_s": _seconds(run.started_at, run.ended_at),
        "python_version": sys.version.split()[0],
        "piply_version": __version__,
        "caller_path": caller_path,
        "tasks": results[False],
        "hooks": results[True],
    }


def write(folder: str, results: Results) -> None:
    for _ in _writing(folder, {**results, "tasks": []}, [results["tasks"]]):
        pass


def _writing(folder: str, results: Results, batches: Iterable[list[TaskResult]]) -> Iterator[None]:
    """Pauses between batches of tasks. A reader finds the whole file or none."""
    os.makedirs(folder, exist_ok=True)
    unfinished = f"{folder}/.{FILE_NAME}.{os.urandom(4).hex()}"
    head = json.dumps({key: value for key, value in results.items() if key != "tasks"})
    try:
        with open(unfinished, "x", encoding="ascii") as file:
            file.write(f'{head[:-1]}, "tasks": [')
            for number, batch in enumerate(batches):
                if number:
                    yield
                file.write(", " * bool(number) + json.dumps(batch, check_circular=False)[1:-1])
            file.write("]}\n")
        _make_way(f"{folder}/{FILE_NAME}")
        os.replace(unfinished, f"{folder}/{FILE_NAME}")
    except BaseException:
        with suppress(OSError):
            os.unlink(unfinished)
        raise


def _make_way(path: str) -> None:
    """A task may have left a file of this name, as dbt does. That becomes `run_results.2.json`."""
    if os.path.isfile(path):
        with open(path, "rb") as file:
            is_ours = file.read(len(_OPENING)) == _OPENING.encode()
        if not is_ours:
            from piply.tasks.artifacts import claim

            os.replace(path, claim(Path(path)))


def of_run(db: Database, run: Run, nodes: Sequence[Node], tasks: Iterable[TaskRun]) -> Results:
    file = resources.file_of(db, f"pipeline/{run.pipeline_id}")
    caller = str(db.folder.locate(file, run.commit_id)) if file and file != "-" else None
    caller = inputs_of(run).get("caller", caller)
    return document(run, caller, nodes, tasks, _Logs(db, run).of)


def publishing(db: Database, run: Run, nodes: Sequence[Node], tasks: Sequence[TaskRun]) -> Iterator[None]:
    """Exhaust it before the run's end is committed: whoever sees the end then finds the file."""
    own, log_of = [task for task in tasks if task.position >= 0], _Logs(db, run).of
    batches = (
        [_task(task, nodes, log_of(task)) for task in own[start : start + _AT_ONCE]]
        for start in range(0, len(own), _AT_ONCE)
    )
    try:
        head = of_run(db, run, nodes, [task for task in tasks if task.position < 0])
        yield from _writing(f"{db.folder.runs}/{run.id}/artifacts", head, batches)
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
        nodes = graph.expand(pipelines.definition(db, run.definition)) if tasks else []
        for _ in publishing(db, run, nodes, tasks):
            pass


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
        self._notes: dict[str, str] = {}

    @cached_property
    def _present(self) -> set[str]:
        os.makedirs(self._folder, exist_ok=True)
        return set(os.listdir(self._folder))

    def of(self, task: TaskRun) -> str | None:
        if (name := f"{task.position}.{task.attempt}.log") in self._present:
            return f"{self._folder}/{name}"
        if not (task.failed or task.status == "skipped"):
            return None
        # One failure may skip 50,000 tasks, which then share a file.
        if (note := f"{task.status}: {task.reason}\n") not in self._notes:
            self._notes[note] = f"{self._folder}/{task.position}.0.log"  # no attempt has this number
            Path(self._notes[note]).write_text(note, encoding="utf-8", errors="backslashreplace")
        return self._notes[note]


def _moment(instant: float | None) -> str | None:
    return None if instant is None else datetime.fromtimestamp(instant, UTC).isoformat()


def _seconds(start: float | None, end: float | None) -> float | None:
    return None if start is None or end is None else round(max(0.0, end - start), 6)
