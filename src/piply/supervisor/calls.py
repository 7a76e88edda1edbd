"""An attempt that is a function, as the supervisor sees it. `guest/` is the other side."""

from __future__ import annotations

import os
from _signal import SIGKILL  # type: ignore[import-not-found]
from contextlib import suppress

from piply.supervisor import marks, wire
from piply.supervisor.masking import mask
from piply.supervisor.spawning import StartError, explain_exit, explain_folder
from piply.supervisor.task import Task

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from piply.supervisor.helpers import Fork, Helper
    from piply.supervisor.protocol import Call, Job
    from piply.supervisor.server import Server

_LONGEST_SHOWN = 4000
_LONGEST_DETAIL = 1 << 16


class CallTask(Task):
    def __init__(self, server: Server, job: Job, call: Call) -> None:
        super().__init__(server, job)
        self.call = call
        self._helper: Helper | None = None
        self._returned: dict[str, Any] | None = None
        self._raised: str | None = None
        self._output_file = f"runs/{job.key}.pickle"

    def run_in(self, fork: Fork, changes: dict[str, Any]) -> None:
        request = {
            **vars(self.call),
            **vars(self.job.context),
            **changes,
            "cwd": self.job.cwd,
            "mark": self.mark,
            "state": self._server.locate_state(),
            "output_file": self._output_file,
        }
        if self.call.extras:
            request |= self._for_company()
        fork.channel.write(wire.frame(request))
        self.attach(fork.pid, *fork.pipes)

    def _for_company(self) -> dict[str, Any]:
        return {
            "env": self.job.env,  # Whole: it may follow another function's.
            "inner": self.job.inner,
            "secrets": self.job.secrets,
            "resting_mark": marks.of(self._server.id, marks.HELPERS),
            "wreck_file": f"runs/{self.job.key}.debug",
        }

    def hear(self, kind: str, content: Any) -> None:
        if kind == "details":
            self.details |= {name: self._detail(value) for name, value in content.items()}
        elif kind == "returned":
            self._returned = content
        elif kind == "raised":
            self._raised = content
        elif kind == "debugging":
            self._loop.unschedule(self._time_out)
        elif self._helper:
            self._helper.keep_bytecode(self.call, content)

    def abandon(self, reason: str) -> None:
        """Its helper died, so nobody will tell how it exits."""
        if self._code is None:
            self.stop("failed", reason)
            self._signal([], SIGKILL)
            self.exited(-SIGKILL)

    def _detail(self, value: object) -> object:
        return self.presentable(value)[-_LONGEST_DETAIL:] if isinstance(value, str) else value

    def _launch(self) -> None:
        try:
            os.stat(f"{self.job.cwd}/.")
        except OSError as error:
            raise StartError(explain_folder(self.job.cwd, error)) from error
        self._find_process()

    def _find_process(self) -> None:
        self._helper = self._server.helpers.find(self.job, self.call)
        self._helper.admit(self)

    def _free_process(self) -> None:
        if self._helper:
            self._helper.release(self)

    def _failure(self, code: int) -> str | None:
        if self._raised or code:
            return self._raised or explain_exit(code)
        return None if self._returned else "exited with code 0 before the function returned"

    def _output(self) -> dict[str, Any] | None:
        if self._verdict or not self._returned:
            return None
        text, shown = self._returned.get("json"), self._returned.get("shown")
        if shown is not None:
            shown = self.presentable(shown)
            shown = shown if len(shown) <= _LONGEST_SHOWN else f"{shown[:_LONGEST_SHOWN]}…"
        elif text is not None and (masked := mask(text, self.job.secrets)) != text:
            shown = masked
        return self._returned | {"shown": shown}

    def _release(self) -> None:
        self._free_process()
        if self._verdict:
            with suppress(OSError):
                os.unlink(self._output_file)
