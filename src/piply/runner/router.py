"""Sends each attempt to this machine or to a worker. Nothing is set up for workers until one is wanted."""

from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING

from piply.manifest.resource import Spec
from piply.runner.local import LocalExecutor
from piply.store.folder import StateFolder
from piply.store.roster import is_remote
from piply.supervisor.protocol import Exit
from piply.tasks.attempt import Attempt

if TYPE_CHECKING:
    from piply.runner.executor import Executor
    from piply.runner.remote.executor import RemoteExecutor


class Router:
    """An `Executor` in front of the other two."""

    def __init__(self, folder: StateFolder, wake: Callable[[], None], notice: Callable[[], None]) -> None:
        """`notice` is called when the workers have changed."""
        self.remote: RemoteExecutor | None = None
        self._folder, self._wake, self._notice = folder, wake, notice
        self._local = LocalExecutor(folder, wake)

    def connect(self) -> "RemoteExecutor":
        if not self.remote:
            from piply.runner.remote.executor import RemoteExecutor

            self.remote = RemoteExecutor(self._folder, self._wake, self._notice)
            self._notice()
        return self.remote

    def _serving(self, place: str) -> "Executor":
        return self.connect() if is_remote(place) else self._local

    def place(self, task: Spec, unit: str | None = None) -> str:
        return self.connect().place(task, unit) if "queue" in task else self._local.place(task)

    def start(self, attempt: Attempt, place: str, time_left: float | None) -> None:
        self._serving(place).start(attempt, place, time_left)

    def adopt(self, attempts: Sequence[Attempt], place: str) -> None:
        self._serving(place).adopt(attempts, place)

    def cancel(self, key: str) -> None:
        (self.remote if self.remote and self.remote.follows(key) else self._local).cancel(key)

    def dismiss(self, unit: str) -> None:
        self._local.dismiss(unit)
        if self.remote:
            self.remote.dismiss(unit)

    def flush(self) -> None:
        self._local.flush()
        if self.remote:
            self.remote.flush()

    def poll(self) -> list[Exit]:
        return self._local.poll() + self.remote.poll() if self.remote else self._local.poll()

    def acknowledge(self, keys: Collection[str]) -> None:
        if self.remote:
            theirs = set(filter(self.remote.follows, keys))
            self.remote.acknowledge(theirs)
            keys = [key for key in keys if key not in theirs]
        self._local.acknowledge(keys)

    def sweep(self, in_use: Collection[str]) -> None:
        self._local.sweep(in_use)

    def descriptors(self) -> list[int | None]:
        return self._local.descriptors()

    def close(self) -> None:
        self._local.close()
        if self.remote:
            self.remote.close()
