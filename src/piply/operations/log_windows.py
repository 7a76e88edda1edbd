"""A screenful of one attempt's log, from anywhere in it, at a cost that does not depend on its size."""

from typing import NamedTuple

from piply.errors import NotFoundError
from piply.operations.logs import Log, attempts_of, bytes_at
from piply.operations.project import Project
from piply.store import runs, task_runs
from piply.store.runs import Run

_MOST_BYTES = 128 << 10
_MOST_LINES = 1000
_LEAD_LINES = 20


class Window(NamedTuple):
    lines: dict[int, str]
    """By offset."""
    start: int
    end: int
    size: int
    growing: bool


def attempt_log(project: Project, run: Run, task_id: str, attempt: int) -> Log | None:
    """Of a task that a retry kept, the log of the try that did the work. None if it never started."""
    task = task_runs.find(project.db, run.number, task_id)
    if task is None and run.started_at is not None:
        raise NotFoundError(f"run {run.id} has no task '{task_id}'.")
    if task and task.kept_from and (origin := runs.find(project.db, task.kept_from)):
        run, task = origin, task_runs.find(project.db, origin.number, task_id)
    logs = attempts_of(project, run, task) if task else []
    return next((log for log in reversed(logs) if attempt in (0, log.attempt)), None)


def window(
    log: Log, *, start: int | None = None, end: int | None = None, around: int | None = None
) -> Window:
    """The lines from `start`, up to `end`, or from a little before `around`. By default, the last."""
    size = log.path.stat().st_size if log.path.exists() else 0
    if around is not None:
        start = _backwards(log, min(around, size), _MOST_BYTES // 8, _LEAD_LINES)[0]
    if start is None:
        start, lines = _backwards(log, size if end is None else min(end, size), _MOST_BYTES, _MOST_LINES)
    else:
        start = min(start, size)
        lines = _forwards(log, start, size)
    texts, offset = {}, start
    for line in lines:
        texts[offset] = line.decode(errors="replace").rstrip("\r\n")
        offset += len(line)
    return Window(texts, start, offset, size, log.growing)


def _forwards(log: Log, start: int, size: int) -> list[bytes]:
    data = bytes_at(log.path, start, min(_MOST_BYTES, size - start))
    lines = _split(data)
    return (lines[:-1] if start + len(data) < size and len(lines) > 1 else lines)[:_MOST_LINES]


def _backwards(log: Log, end: int, most_bytes: int, most_lines: int) -> tuple[int, list[bytes]]:
    first = max(0, end - most_bytes)
    lines = _split(bytes_at(log.path, first, end - first))
    lines = (lines[1:] if first and len(lines) > 1 else lines)[-most_lines:]
    return end - sum(map(len, lines)), lines


def _split(data: bytes) -> list[bytes]:
    """At newlines alone: a carriage return redraws its line."""
    *whole, rest = data.split(b"\n")
    return [line + b"\n" for line in whole] + [rest] * bool(rest)
