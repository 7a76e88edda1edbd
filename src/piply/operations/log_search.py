"""Finding a text in logs. A search reads only so much, and says where to go on."""

import time
from collections.abc import Iterator
from typing import NamedTuple

from typing_extensions import TypedDict

from piply.errors import InputError
from piply.operations.log_windows import attempt_log
from piply.operations.logs import Log, bytes_at, logs_of
from piply.operations.project import Project
from piply.operations.runs import Status
from piply.operations.times import iso
from piply.store import pipelines, runs
from piply.store.runs import Run

MOST_RUNS = 1000
MOST_BYTES = 256 << 20
MOST_SECONDS = 2.0
_LONGEST_TEXT = 1000
_BLOCK = 1 << 20
_CONTEXT = 300


class Match(TypedDict):
    run_id: str
    pipeline_id: str
    run_status: str
    run_time: str
    task_id: str
    attempt: int
    offset: int
    """Of the text, in bytes from the log's start."""
    text: str
    """The line, or of a long one the part around the match."""


class Matches(TypedDict):
    matches: list[Match]
    runs_searched: int
    bytes_searched: int
    stopped: str | None
    """Why the search ended before the logs did."""
    cursor: str | None
    """Pass it back to go on from there."""


class _Place(NamedTuple):
    run: int
    serial: int
    offset: int


def search(
    project: Project,
    text: str,
    pipeline_id: str | None = None,
    status: Status | None = None,
    cursor: str | None = None,
    limit: int = 100,
) -> Matches:
    """Search the logs of all runs for a text, newest run first.

    The case of ASCII letters is ignored. A search stops at `limit` lines, 1,000 runs, 256 MB or 2 seconds.
    """
    db, scan = project.db, _Scan(text, cursor, limit)
    names = [pipelines.get(db, pipeline_id, pruned_too=True).name] if pipeline_id else None
    before = scan.start.run + 1 if cursor else None
    for run in runs.newest(db, pipeline_ids=names, status=status, before=before, limit=MOST_RUNS + 1):
        if not scan.through(run, logs_of(project, run)):
            break
    return scan.found


def search_one(
    project: Project, run_id: str, task_id: str, attempt: int, text: str, cursor: str | None = None
) -> Matches:
    """Search one attempt's log."""
    run, scan = runs.get(project.db, run_id), _Scan(text, cursor, limit=200)
    log = attempt_log(project, run, task_id, attempt)
    scan.through(run, [log] if log else [])
    return scan.found


class _Scan:
    def __init__(self, text: str, cursor: str | None, limit: int) -> None:
        if not 0 < len(text) <= _LONGEST_TEXT or "\n" in text:
            raise InputError(f"the text to find must be one line of 1 to {_LONGEST_TEXT:,} characters")
        self.start = _parse(cursor)
        self.found = Matches(matches=[], runs_searched=0, bytes_searched=0, stopped=None, cursor=None)
        self._needle = text.encode(errors="replace").lower()
        self._limit = limit
        self._deadline = time.monotonic() + MOST_SECONDS
        self._steps_taken = 0

    def through(self, run: Run, logs: list[Log]) -> bool:
        """Search a run's logs, and say whether to go on."""
        start = self.start if run.number == self.start.run else _Place(run.number, 0, 0)
        if self.found["runs_searched"] >= MOST_RUNS:
            return self._stop(f"it searched {MOST_RUNS:,} runs", start)
        self.found["runs_searched"] += 1
        for log in (log for log in logs if log.serial >= start.serial):
            for offset in self._steps(run, log, start.offset if log.serial == start.serial else 0):
                if why := self._spent():
                    return self._stop(why, _Place(run.number, log.serial, offset))
        return True

    def _steps(self, run: Run, log: Log, offset: int) -> Iterator[int]:
        """Collect matches. Before each block or match, give the offset from which to go on."""
        while True:
            yield offset
            block = bytes_at(log.path, offset, _BLOCK)
            is_last = len(block) < _BLOCK
            size = len(block) if is_last else block.rfind(b"\n") + 1
            # A line longer than a block is read in overlapping pieces.
            block, size = (block[:size], size) if size or is_last else (block, _BLOCK - len(self._needle) + 1)
            self.found["bytes_searched"] += size
            for start, end, onward in _lines(block, self._needle):
                self._add(run, log, offset + start, block[start:end])
                if len(self.found["matches"]) >= self._limit:
                    yield offset + onward
            if is_last:
                return
            offset += size

    def _add(self, run: Run, log: Log, offset: int, line: bytes) -> None:
        match = Match(
            run_id=run.id,
            pipeline_id=run.pipeline_id,
            run_status=run.status,
            run_time=iso(run.started_at or run.created_at),
            task_id=log.task_id,
            attempt=log.attempt,
            offset=offset,
            text=line.decode(errors="replace"),
        )
        self.found["matches"].append(match)

    def _spent(self) -> str | None:
        if len(self.found["matches"]) >= self._limit:
            return f"it found {self._limit:,} lines"
        if self.found["bytes_searched"] >= MOST_BYTES:
            return f"it read {MOST_BYTES >> 20} MB"
        # Every search takes a first step, so that following the cursor always gets somewhere.
        self._steps_taken += 1
        is_late = self._steps_taken > 1 and time.monotonic() > self._deadline
        return f"it took {MOST_SECONDS:g} seconds" if is_late else None

    def _stop(self, why: str, place: _Place) -> bool:
        self.found["stopped"], self.found["cursor"] = why, ".".join(map(str, place))
        return False


def _lines(block: bytes, needle: bytes) -> Iterator[tuple[int, int, int]]:
    """For each line with the needle: the start and end of the part to show, and the next line's start."""
    folded, line_start = block.lower(), 0
    while (hit := folded.find(needle, line_start)) >= 0:
        line_start = max(line_start, block.rfind(b"\n", line_start, hit) + 1)
        line_end = end if (end := block.find(b"\n", hit)) >= 0 else len(block)
        yield max(line_start, hit - _CONTEXT), min(line_end, hit + len(needle) + _CONTEXT), line_end + 1
        line_start = line_end + 1


def _parse(cursor: str | None) -> _Place:
    try:
        return _Place(*(min(abs(int(part)), 1 << 40) for part in (cursor or "0.0.0").split(".")))
    except (TypeError, ValueError):
        raise InputError("the cursor is not one that an earlier search gave") from None
