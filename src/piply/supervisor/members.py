"""A function in a group. Its process rests when it ends, and the next member takes it over."""

from __future__ import annotations

import os

from piply.supervisor.calls import CallTask

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from piply.supervisor.helpers import Fork
    from piply.supervisor.protocol import Call, Job
    from piply.supervisor.server import Server


class MemberTask(CallTask):
    """After its end it stays in `server.resting`, as the keeper of the process."""

    def __init__(self, server: Server, job: Job, call: Call) -> None:
        super().__init__(server, job, call)
        self._member = call.extras["member"]
        self._fork: Fork | None = None
        self._resting = False

    def run_in(self, fork: Fork, changes: dict[str, Any]) -> None:
        self._fork = fork
        self.details["group_pid"] = fork.pid
        super().run_in(fork, changes)

    def attach(self, pid: int, stdout: int, stderr: int) -> None:
        super().attach(pid, os.dup(stdout), os.dup(stderr))  # The pipes outlive this member's log.

    def hear(self, kind: str, content: Any) -> None:
        if kind != "resting":
            super().hear(kind, content)
        elif not self._verdict:  # One that is being stopped takes its process with it.
            self._resting = True
            for stream in self._streams:
                stream.close()
            super().exited(content)

    def exited(self, code: int) -> None:
        if self._code is None:
            super().exited(code)
        else:
            self.dismiss()

    def abandon(self, reason: str) -> None:
        super().abandon(reason)
        self.dismiss()

    def dismiss(self) -> None:
        """Let the process go. It ends when its channel closes."""
        self._resting = False
        if self._server.resting.get(self._member["unit"]) is self:
            del self._server.resting[self._member["unit"]]
        if self._fork:
            for descriptor in self._fork.pipes:
                os.close(descriptor)
            self._fork = None
        super()._free_process()

    def _launch(self) -> None:
        keeper = self._server.resting.get(self._member["unit"])
        if self._member["process"] not in (None, keeper and keeper._pid):
            self.stop("unstarted", None)
        else:
            super()._launch()

    def _find_process(self) -> None:
        keeper = self._server.resting.pop(self._member["unit"], None)
        if keeper and keeper._helper:
            self._helper = keeper._helper
            self._helper.hand_over(keeper, self)
        else:
            super()._find_process()

    def _free_process(self) -> None:
        if self._resting:
            self._server.resting[self._member["unit"]] = self
        else:
            self.dismiss()
