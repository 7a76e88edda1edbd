"""What every type of sensor is given, and what it reports."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from piply.manifest.resource import Spec
from piply.plan.definition import Definition
from piply.store.sensors import Stamp
from piply.tasks.host import HostScope

Cursor = dict[str, Any]
"""JSON without secrets. Its `value`, if it has one, is shown to people."""


class Setting(NamedTuple):
    definition: Definition
    spec: Spec
    timeout: float
    declared_at: float | None
    """When it was pointed at this place, if an apply did that."""
    applied_at: float
    wake: Callable[[], None]
    """Asks for a poll before its time. Any thread may call it."""
    locate: Callable[[str], str] = str
    """Finds a recorded path, in the pipeline's checkout if it has one."""


class Event(NamedTuple):
    """One run to queue."""

    values: Mapping[str, str | list[str]]
    context: Mapping[str, Any]


class Reading(NamedTuple):
    cursor: Cursor
    events: Sequence[Event] = ()
    files: Mapping[str, Stamp | None] = {}
    """Changes to the files that were seen. None forgets one."""
    ignored: str | None = None
    """What a baseline passed over, counted."""
    warning: str | None = None
    again: float | None = None
    """Seconds until the next poll, where that is not the interval."""


class Source(ABC):
    """Polled on one thread at a time. It is replaced if a reading of it was not committed."""

    def __init__(self, setting: Setting, seen: dict[str, Stamp]) -> None:
        self.setting = setting
        self.spec = setting.spec
        self.seen = seen
        self.ignores_existing: bool = self.spec.get("ignore_existing", True)

    @abstractmethod
    def poll(self, scope: HostScope, cursor: Cursor | None) -> Reading:
        """Without a cursor, take a baseline, which has no events. Raise if the source cannot be read."""

    def close(self) -> None:
        return


def interval(spec: Spec) -> float:
    is_near = spec["type"] == "sql_sensor" or (spec["type"] == "file_sensor" and not is_remote(spec))
    return float(spec.get("interval", 5 if is_near else 10))


def next_beat(now: float, every: float) -> float:
    """On a shared beat, many sensors wake the controller once."""
    return (now // every + 1) * every


def is_remote(spec: Spec) -> bool:
    return "host" in spec or str(spec.get("path")).startswith("sftp://")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
