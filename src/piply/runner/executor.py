"""The one interface between the runner and whatever runs attempts."""

from collections.abc import Collection, Sequence
from typing import Protocol

from piply.manifest.resource import Spec
from piply.supervisor.protocol import Exit
from piply.tasks.attempt import Attempt


class Executor(Protocol):
    """Gives exactly one `Exit` for each attempt that it starts or adopts. No method blocks."""

    def place(self, task: Spec, unit: str | None = None) -> str:
        """Name where the task would run, beside the other members of its group's `unit`.

        This is committed before the start, for the next owner to adopt.
        """

    def start(self, attempt: Attempt, place: str, time_left: float | None) -> None:
        """`time_left` bounds the attempt even if its owner dies."""

    def adopt(self, attempts: Sequence[Attempt], place: str) -> None:
        """Follow attempts that an earlier owner started, or was about to."""

    def cancel(self, key: str) -> None: ...

    def dismiss(self, unit: str) -> None:
        """No more members of this group will come, so its process may end."""

    def flush(self) -> None:
        """Send what the calls above have buffered."""

    def poll(self) -> list[Exit]: ...

    def acknowledge(self, keys: Collection[str]) -> None:
        """These exits are committed, so their evidence may go."""

    def close(self) -> None:
        """Let go. Attempts keep running."""
