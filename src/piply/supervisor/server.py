"""The supervisor process: it serves its owner, then sees its tasks to their end, then exits."""

from __future__ import annotations

import os
import sys
import time
from contextlib import suppress
from types import SimpleNamespace

from piply.supervisor import journal, wire
from piply.supervisor.calls import CallTask
from piply.supervisor.commands import CommandTask
from piply.supervisor.helpers import Helpers
from piply.supervisor.loop import Channel, Loop
from piply.supervisor.members import MemberTask
from piply.supervisor.spawning import Spawner
from piply.supervisor.task import Patrol, Task

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_JOURNAL_RETRY = 1.0


class Server:
    """Works in the state folder, by relative paths, so that the project can be moved under it."""

    def __init__(self, id: str, owner: int) -> None:
        self.id = id
        self.folder = f"{journal.FOLDER}/{id}"
        self.spawner = Spawner()
        self.loop = Loop()
        self.patrol = Patrol(self)
        self.helpers = Helpers(self)
        self.resting: dict[str, MemberTask] = {}
        """By group, the member whose process waits for the next."""
        self._state = os.getcwd()
        self._journal = journal.Journal(self.folder)
        self._tasks: dict[str, Task] = {}
        self._owner = Channel(self.loop, owner, self._obey)
        self._owner_left_tidily = False
        self._lease: tuple[float, float] | None = None
        self._cancellations = os.open(f"{self.folder}/{journal.CANCEL}", os.O_RDWR | os.O_NONBLOCK)
        self.loop.on_readable(self._cancellations, self._read_cancellations)

    def locate_state(self) -> str:
        with suppress(FileNotFoundError):  # It was deleted.
            self._state = os.getcwd()
        return self._state

    def serve(self) -> None:
        while not self._owner.closed or self._tasks or self._journal.behind:
            self.loop.turn()
        if self._nothing_to_tell():
            journal.remove(self.folder)

    def report(self, fields: dict[str, Any]) -> None:
        del self._tasks[fields["key"]]
        if fields["status"] == "unstarted":  # Its key comes again, and must not find this in the journal.
            self._owner.write(wire.frame(("exit", fields)))
            return
        self._owner.write(self._journal.record(fields))
        self._watch_journal()
        if self._owner.closed:
            self._dismiss_all()

    def _obey(self, message: Any) -> None:
        match message:
            case ("start", fields):
                self._start(fields)
            case ("cancel", key):
                self._cancel(key)
            case ("dismiss", unit) if unit in self.resting:
                self.resting[unit].dismiss()
            case ("lease", times):
                if self._lease_has_lapsed():  # Its timer may not have had a turn yet.
                    self._evict_all()
                self._lease = times
                self.loop.after(times[0] - time.monotonic(), self._evict_all)
            case ("acknowledge", keys):
                self._journal.forget(keys)
            case ("leave", _):
                self._owner_left_tidily = True
                self._let_owner_go()
            case None:
                self._let_owner_go()

    def _start(self, fields: dict[str, Any]) -> None:
        # Attributes as in `protocol`, whose import would double the time to boot.
        action: Any = SimpleNamespace(**fields["action"])
        job: Any = SimpleNamespace(**fields | {"context": SimpleNamespace(**fields["context"])})
        if job.key not in self._tasks:
            calling = MemberTask if "member" in fields["action"].get("extras", ()) else CallTask
            kind = CommandTask if "argv" in fields["action"] else calling
            self._tasks[job.key] = task = kind(self, job, action)
            if self._lease_has_lapsed():
                self._evict_all()
            else:
                task.start()

    def _lease_has_lapsed(self) -> bool:
        return self._lease is not None and time.monotonic() >= self._lease[0]

    def _evict_all(self) -> None:
        """A worker's tasks must be gone before their owner may start them elsewhere."""
        if self._lease:
            for task in list(self._tasks.values()):
                task.evict("its worker lost touch with the broker", kill_by=self._lease[1])

    def _dismiss_all(self) -> None:
        for keeper in list(self.resting.values()):
            keeper.dismiss()

    def _cancel(self, key: str) -> None:
        if key in self._tasks:
            self._tasks[key].stop("cancelled", "cancelled")

    def _read_cancellations(self) -> None:
        # Each line is one atomic write, and this read empties the FIFO, so none is split.
        for key in os.read(self._cancellations, 1 << 20).decode().splitlines():
            self._cancel(key)

    def _let_owner_go(self) -> None:
        self._owner.close()
        self._evict_all()
        self._dismiss_all()
        if self._nothing_to_tell():
            self._journal.behind = False
        else:
            self._journal.seal(self._tasks)
            self._watch_journal()

    def _nothing_to_tell(self) -> bool:
        """An owner that was killed may have recorded an attempt that it never sent. That needs proof."""
        return self._owner_left_tidily and not self._tasks and self._journal.is_empty()

    def _watch_journal(self) -> None:
        if self._journal.behind:
            self.loop.after(_JOURNAL_RETRY, self._catch_up)

    def _catch_up(self) -> None:
        self._journal.rewrite()
        self._watch_journal()


def _close_inherited_descriptors() -> None:
    for descriptor in map(int, os.listdir("/dev/fd")):
        if descriptor > 2:
            with suppress(OSError):  # The listing's own.
                os.close(descriptor)


def main() -> None:
    state, id = sys.argv[2:]
    if os.fork():  # So that it is no part of its owner's process tree.
        os._exit(0)
    _close_inherited_descriptors()
    os.chdir(state)
    Server(id, owner=os.dup(0)).serve()
    os._exit(0)
