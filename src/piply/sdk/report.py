"""How a run went, and how one would go."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from piply.errors import RunFailedError, UnknownTaskError
from piply.sdk.mapping import ByTask

_MOST_SHOWN = 30


@dataclass(frozen=True)
class TaskReport:
    name: str
    status: str
    """`success`, `up_to_date`, `failed`, `skipped`, `cancelled` or `interrupted`, once it has ended."""
    reason: str | None
    attempts: int
    started_at: datetime | None = field(repr=False)
    ended_at: datetime | None = field(repr=False)
    traceback: str | None = field(repr=False)
    exception: BaseException | None = field(repr=False)
    """What the function raised, if it ran on a thread."""
    _read_output: Callable[[], Any] = field(repr=False, compare=False)

    @property
    def ok(self) -> bool:
        return self.status in ("success", "up_to_date")

    @property
    def error(self) -> str | None:
        return self.reason if self.status in ("failed", "interrupted") else None

    @property
    def duration_s(self) -> float | None:
        return (
            (self.ended_at - self.started_at).total_seconds() if self.started_at and self.ended_at else None
        )

    @cached_property
    def output(self) -> Any:
        """What it returned or printed. None unless it is `ok`."""
        return self._read_output() if self.ok else None


class Report(ByTask[TaskReport]):
    """One run, as a mapping of the tasks that it selected."""

    def __init__(
        self,
        run_id: str,
        pipeline: str,
        verdict: tuple[str, str | None],
        artifacts_dir: Path | None,
        tasks: Mapping[str, Any],
        describe: Callable[[Any], TaskReport],
    ) -> None:
        self.run_id = run_id
        self.pipeline = pipeline
        self.status, self.reason = verdict
        self.artifacts_dir = artifacts_dir
        """The folder with this run's `run_results.json`, if there is one on this machine."""
        self._tasks = tasks
        self._describe = describe
        self._described: dict[str, TaskReport] = {}

    @property
    def ok(self) -> bool:
        return self.status == "success"

    def raise_for_status(self) -> "Report":
        """Raises RunFailedError unless the run succeeded."""
        if self.ok:
            return self
        cause = next((task.exception for task in self.values() if task.exception), None)
        raise RunFailedError(self._verdict) from cause

    def __getitem__(self, name: str) -> TaskReport:
        if name not in self._described:
            if name not in self._tasks:
                raise UnknownTaskError(f"run {self.run_id}", name, self._tasks)
            self._described[name] = self._describe(self._tasks[name])
        return self._described[name]

    def __repr__(self) -> str:
        shown = sorted(self.values(), key=lambda task: task.ok and len(self) > _MOST_SHOWN)
        shown, rest = shown[:_MOST_SHOWN], Counter(task.status for task in shown[_MOST_SHOWN:])
        width = max((len(task.name) for task in shown), default=0)
        lines = [f"  {task.name:{width}}  {task.status:11} {task.reason or ''}".rstrip() for task in shown]
        return "\n".join(
            [self._verdict, *lines, *(f"  and {n:,} more: {status}" for status, n in rest.items())]
        )

    @property
    def _verdict(self) -> str:
        return f"run/{self.run_id} {self.pipeline} {self.status}" + (
            f": {self.reason}" if self.reason else ""
        )


class Step(NamedTuple):
    """What a run would do with one task."""

    name: str
    action: str
    reasons: list[str]
    command: str | None
    diff: str
    """Of its source, since it made its products."""


class TaskStatus(NamedTuple):
    stale: bool
    """A run would execute it, or might."""
    reasons: list[str]
    last: str | None
    """Its status in the pipeline's last run."""


class Plot(str):
    """A drawing's text. As SVG, it shows itself in Jupyter."""

    __slots__ = ()

    def __repr__(self) -> str:
        return "<Plot as SVG>" if self._repr_svg_() else str(self)

    def _repr_svg_(self) -> str | None:
        return str(self) if self.startswith("<svg") else None
