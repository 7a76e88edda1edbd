"""What a pipeline and a report have in common."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

Entry = TypeVar("Entry")


class ByTask(Mapping[str, Entry]):
    """A mapping whose keys are the task ids in `_tasks`."""

    _tasks: Mapping[str, Any]

    def __contains__(self, name: object) -> bool:
        return name in self._tasks

    def __iter__(self) -> Iterator[str]:
        return iter(self._tasks)

    def __len__(self) -> int:
        return len(self._tasks)
