"""The life of one attempt: it runs, may be stopped, and ends in exactly one exit."""

from __future__ import annotations

import os
import time
from _signal import SIGCONT, SIGKILL, SIGTERM  # type: ignore[import-not-found]
from abc import ABC, abstractmethod
from contextlib import suppress

from piply.supervisor import marks
from piply.supervisor.logs import Log, Stream
from piply.supervisor.masking import mask
from piply.supervisor.spawning import StartError, explain_error, explain_exit

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from piply.supervisor.protocol import Job
    from piply.supervisor.server import Server

_LINGER = 0.2  # For the last words of a `| tee` that outlives its shell.
_LONGEST_REASON = 1000
_PATROL_INTERVAL = 0.02
_UNKILLABLE_AFTER = 5.0


class Task(ABC):
    """Subclasses start the process, then call `attach` and, when it has ended, `exited`."""

    def __init__(self, server: Server, job: Job) -> None:
        self.job = job
        self.mark = marks.of(server.id, job.key)
        self.log = Log(f"runs/{job.key}.log")
        self.details: dict[str, Any] = {}
        self._server = server
        self._loop = server.loop
        self._started_at = time.time()
        self._pid: int | None = None
        self._code: int | None = None
        self._streams: list[Stream] = []
        self._verdict: tuple[str, str | None] | None = None
        """Set when it is being stopped, or has failed."""
        self._kill_at: float | None = None
        self._kill_by = float("inf")

    def start(self) -> None:
        if self.job.timeout is not None:
            self._loop.after(self.job.timeout, self._time_out)
        try:
            self._launch()
        except (StartError, OSError, ValueError) as error:
            self.stop("failed", explain_error(error))

    def attach(self, pid: int, stdout: int, stderr: int) -> None:
        self._pid = pid
        for descriptor, write in ((stdout, self._write_stdout), (stderr, self._write_stderr)):
            self._streams.append(Stream(self._loop, descriptor, self.job.secrets, write, self._settle))

    def stop(self, status: str, reason: str | None) -> None:
        """End the whole process tree, unless the outcome is already decided."""
        if self._verdict or self._code is not None:
            return
        self._verdict = status, reason
        if self._pid is None:
            self._finish()
        else:
            self._server.patrol.add(self)

    def evict(self, reason: str, kill_by: float) -> None:
        """Stop, with no more grace than until that monotonic time."""
        self._kill_by = min(self._kill_by, kill_by)
        self.stop("interrupted", reason)

    def exited(self, code: int) -> None:
        self._code = code
        self._loop.unschedule(self._time_out)
        if not self._verdict and (reason := self._failure(code)):
            self._verdict = "failed", reason
        if self._verdict:
            # Nothing of a failed attempt may run on beside its retry.
            self._server.patrol.add(self)
        else:
            self._loop.after(_LINGER, self._finish)
            self._settle()

    def enforce(self, bearers: list[int]) -> None:
        """One step of stopping, given the live processes that bear this task's mark."""
        now = time.monotonic()
        if not bearers and self._code is not None:
            self._finish()
        elif self._kill_at is None:
            self._kill_at = now + self.job.grace
            self._signal(bearers, SIGTERM)
            self._signal(bearers, SIGCONT)
        elif now >= min(self._kill_at, self._kill_by):
            self._signal(bearers, SIGKILL)
            if now > self._kill_at + _UNKILLABLE_AFTER:  # Stuck in the kernel, on a dead mount say.
                self._finish()

    def presentable(self, text: str) -> str:
        """Masked, and valid UTF-8."""
        return mask(text, self.job.secrets).encode(errors="backslashreplace").decode()

    @abstractmethod
    def _launch(self) -> None: ...

    @abstractmethod
    def _output(self) -> dict[str, Any] | None: ...

    @abstractmethod
    def _release(self) -> None: ...

    def _failure(self, code: int) -> str | None:
        return explain_exit(code) if code else None

    def _outcome(self) -> tuple[str, str | None]:
        return self._verdict or ("success", None)

    def _write_stdout(self, data: bytes) -> None:
        self.log.write(data)

    def _write_stderr(self, data: bytes) -> None:
        self.log.write(data)

    def _time_out(self) -> None:
        self.stop("failed", f"timed out after {_spell(self.job.timeout or 0)}")

    def _signal(self, bearers: list[int], signal: int) -> None:
        # The group's id is only sure to be ours while its leader has not been reaped.
        group = self._pid if self._code is None else None
        if group:
            marks.send(-group, signal)
        for pid in bearers:
            with suppress(ProcessLookupError):
                if os.getpgid(pid) != group:
                    marks.send(pid, signal)

    def _settle(self) -> None:
        if self._code is not None and not self._verdict and all(each.closed for each in self._streams):
            self._finish()

    def _finish(self) -> None:
        self._loop.unschedule(self._time_out)
        self._loop.unschedule(self._finish)
        self._server.patrol.discard(self)
        for stream in self._streams:
            stream.close()
        self._streams.clear()
        self.log.close()
        self._release()
        self._server.report(self._exit())

    def _exit(self) -> dict[str, Any]:
        status, reason = self._outcome()
        if self.log.error:
            self.details["log_error"] = self.log.error
        return {
            "key": self.job.key,
            "status": status,
            "reason": reason and self.presentable(reason)[:_LONGEST_REASON],
            "exit_code": self._code,
            "started_at": self._started_at,
            "ended_at": time.time(),
            "output": self._output(),
            "details": self.details,
        }


class Patrol:
    """Sees tasks that are being stopped to their end, with one look at the process table for all."""

    def __init__(self, server: Server) -> None:
        self._loop = server.loop
        self._tasks: dict[int, Task] = {}

    def add(self, task: Task) -> None:
        self._tasks[task.mark] = task
        self._loop.after(0, self._look)

    def discard(self, task: Task) -> None:
        self._tasks.pop(task.mark, None)

    def _look(self) -> None:
        try:
            found = marks.find(self._tasks)
            if len(found) < len(self._tasks):  # One look misses a process that forks and exits under it.
                found |= marks.find(self._tasks)
        except OSError:  # Out of descriptors or processes: process groups must do.
            found = {}
        for mark, task in list(self._tasks.items()):
            task.enforce(found.get(mark, []))
        if self._tasks:
            self._loop.after(_PATROL_INTERVAL, self._look)


def _spell(seconds: float) -> str:
    for unit, size in (("h", 3600), ("m", 60)):
        if seconds >= size and seconds % size == 0:
            return f"{seconds / size:g}{unit}"
    return f"{seconds:g}s" if seconds >= 1 else f"{seconds * 1000:g}ms"
