"""Reading a run's logs, a bounded page at a time, while they may still grow."""

import codecs
import os
from pathlib import Path
from typing import NamedTuple

from typing_extensions import TypedDict

from piply.errors import InputError, NotFoundError
from piply.operations.project import Project
from piply.operations.runs import task_named
from piply.store import runs, task_runs
from piply.store.runs import Run
from piply.store.task_runs import TaskRun

PAGE_BYTES = 1 << 20


class LogChunk(TypedDict):
    task_id: str
    attempt: int
    text: str


class LogPage(TypedDict):
    run_id: str
    chunks: list[LogChunk]
    cursor: str
    """Pass it back for what follows."""
    more: bool
    """More is written already."""
    ended: bool
    """Nothing more will be written."""


class Log(NamedTuple):
    """One attempt's file."""

    serial: int
    task_id: str
    attempt: int
    path: Path
    growing: bool


def read(
    project: Project,
    run_id: str,
    task_id: str | None = None,
    attempt: int | None = None,
    grep: str | None = None,
    tail: int | None = None,
    cursor: str | None = None,
    tail_bytes: int | None = None,
    partial: bool = False,
) -> LogPage:
    """A page of a run's logs, in the order in which their attempts started.

    `grep` keeps the lines that hold a text. `tail` starts that many lines before each log's end, and
    `tail_bytes` no further back than that. `partial` includes a line that its task is still writing.
    """
    with project.db.snapshot():
        run = runs.get(project.db, run_id)
        logs = [log for log in logs_of(project, run, task_id) if attempt in (None, log.attempt)]
    if attempt and not logs and run.ended_at is not None and not cursor:
        raise NotFoundError(f"run {run.id} has no attempt {attempt} of {task_id or 'any task'}")
    seen, offsets = _parse(cursor)
    chunks: list[LogChunk] = []
    budget, more = PAGE_BYTES, False
    for log in logs:
        if log.serial <= seen and log.serial not in offsets:
            continue
        if more := budget <= 0:
            break
        start = offsets.pop(log.serial) if log.serial in offsets else _start(log.path, tail, tail_bytes)
        text, size, more = _read(log, start, partial)
        seen, budget = max(seen, log.serial), budget - size
        if more or log.growing:
            offsets[log.serial] = start + size
        if text := _matching(text, grep) if grep else text:
            chunks.append({"task_id": log.task_id, "attempt": log.attempt, "text": text})
        if more:
            break
    cursor = "_".join([str(seen), *(f"{serial}.{offset}" for serial, offset in offsets.items())])
    return {
        "run_id": run.id,
        "chunks": chunks,
        "cursor": cursor,
        "more": more,
        "ended": run.ended_at is not None,
    }


def logs_of(project: Project, run: Run, task_id: str | None = None) -> list[Log]:
    """Every attempt's log. A task that is asked for by name is followed to the try that did its work."""
    db = project.db
    tasks = (
        task_named(db, run, task_id)
        if task_id and run.status != "queued"
        else task_runs.of_run(db, run.number, hooks=True)
    )
    logs = [log for task in tasks for log in attempts_of(project, run, task)]
    kept = {task.task_id: task.kept_from for task in tasks if task.kept_from and task_id}
    for origin in filter(None, (runs.find(db, run_id) for run_id in dict.fromkeys(kept.values()))):
        # Below this run's own serials, and apart from those of other tries.
        shift = (origin.number - run.number) << 24
        done = [log for log in logs_of(project, origin) if kept.get(log.task_id) == origin.id]
        logs += [log._replace(serial=log.serial + shift) for log in done]
    return sorted(logs)


def attempts_of(project: Project, run: Run, task: TaskRun) -> list[Log]:
    serials = {earlier["attempt"]: earlier["serial"] for earlier in task.earlier_attempts}
    if task.started_at is not None:
        serials[task.attempt] = task.serial
    return [
        Log(
            serial,
            task.task_id,
            attempt,
            project.folder.log(task_runs.attempt_key(run.id, task.position, attempt)),
            growing=task.status == "running" and attempt == task.attempt,
        )
        for attempt, serial in serials.items()
    ]


def _parse(cursor: str | None) -> tuple[int, dict[int, int]]:
    """The last serial reached, and the offset in each log that is not read to its final end."""
    if not cursor:
        return -(1 << 62), {}
    seen, *unfinished = cursor.split("_")
    try:
        pairs = (entry.split(".") for entry in unfinished)
        return int(seen), {int(serial): min(abs(int(offset)), 1 << 40) for serial, offset in pairs}
    except ValueError:
        raise InputError("the cursor is not one that an earlier page gave") from None


def bytes_at(path: Path, start: int, size: int) -> bytes:
    try:
        with path.open("rb") as file:
            file.seek(start)
            return file.read(size)
    except FileNotFoundError:  # a log exists only once something is printed
        return b""


def _read(log: Log, start: int, partial: bool) -> tuple[str, int, bool]:
    """Whole lines where possible, their size, and whether the page was full."""
    data = bytes_at(log.path, start, PAGE_BYTES)
    full = len(data) == PAGE_BYTES
    if full or (log.growing and not partial):
        data = data[: data.rfind(b"\n") + 1] or (data if full else b"")
    text, size = codecs.utf_8_decode(data, "replace", not (full or log.growing))
    return text, size, full


def _start(path: Path, tail: int | None, tail_bytes: int | None) -> int:
    if (tail is None and tail_bytes is None) or not path.exists():
        return 0
    end = os.path.getsize(path)
    first = 0 if tail_bytes is None else max(0, end - max(0, tail_bytes))
    if tail is None:
        return first
    position, wanted = max(0, end - 1), tail  # the last newline ends a line and starts none
    while position > first and wanted > 0:
        size = min(position - first, 1 << 16)
        position -= size
        before, *lines = bytes_at(path, position, size).rsplit(b"\n", min(wanted, size))
        wanted -= len(lines)
        if not wanted:
            return position + len(before) + 1
    return first if tail > 0 else end


def _matching(text: str, wanted: str) -> str:
    if wanted not in text:
        return ""
    return "".join(f"{line}\n" for line in text.split("\n") if wanted in line)
