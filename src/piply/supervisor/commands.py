"""An attempt that is a program. Its output is what it prints."""

from __future__ import annotations

import os
from _json import encode_basestring_ascii  # `json` would bring `re`, at 8 ms of boot.
from contextlib import suppress

from piply.supervisor import logs, wire
from piply.supervisor.loop import Outlet
from piply.supervisor.masking import to_bytes
from piply.supervisor.spawning import Descriptors
from piply.supervisor.task import Task

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from piply.supervisor.protocol import Command, Job
    from piply.supervisor.server import Server

_OUTPUT_LIMIT = 1 << 20
_PREVIEW = 4000
_INLINE_CONTEXT = 60_000
_TAIL = 500


class CommandTask(Task):
    def __init__(self, server: Server, job: Job, command: Command) -> None:
        super().__init__(server, job)
        self._command = command
        self._stdout = bytearray()
        self._stderr_tail = b""
        self._stdin: Outlet | None = None
        self._context_file: str | None = None

    def _launch(self) -> None:
        env = self._environment()
        with Descriptors() as opened:
            stdin = self._server.spawner.null
            if self._command.stdin is not None:
                # It stays open to the end: ssh's remote side takes its closing as the order to stop.
                stdin, feed = opened.pipe()
                self._stdin = Outlet(self._loop, opened.hand_on(feed))
                self._stdin.write(to_bytes(self._command.stdin))
            (stdout, their_stdout), (stderr, their_stderr) = opened.pipe(), opened.pipe()
            stdio = (stdin, their_stdout, their_stderr)
            pid = self._server.spawner.spawn(self._command.argv, env, self.job.cwd, stdio, self.mark)
            self._loop.children[pid] = self.exited
            self.attach(pid, opened.hand_on(stdout), opened.hand_on(stderr))

    def _environment(self) -> dict[str, str]:
        env = {**self.job.env, "PWD": self.job.cwd}
        # A task of another piply may have started this one.
        env.pop("PIPLY_CONTEXT_JSON", None)
        env.pop("PIPLY_CONTEXT_FILE", None)
        context = to_bytes(self.job.context.json)
        if len(context) <= _INLINE_CONTEXT:
            env["PIPLY_CONTEXT_JSON"] = os.fsdecode(context)
        else:
            env["PIPLY_CONTEXT_FILE"] = self._write_context(context)
        return env

    def _write_context(self, context: bytes) -> str:
        # Among the supervisor's own files, so that it is swept with them after a crash.
        self._context_file = f"{self._server.folder}/context-{self.mark}.json"
        with Descriptors([logs.create(self._context_file, 0o600)]) as opened:
            wire.write_all(opened[0], context)
        return os.path.abspath(self._context_file)

    def _write_stdout(self, data: bytes) -> None:
        self.log.write(data)
        # Two bytes over tell an output that is too long from one that ends in its newline.
        self._stdout += data[: _OUTPUT_LIMIT + 2 - len(self._stdout)]

    def _write_stderr(self, data: bytes) -> None:
        self.log.write(data)
        self._stderr_tail = (self._stderr_tail + data[-_TAIL:])[-_TAIL:]

    def _outcome(self) -> tuple[str, str | None]:
        status, reason = super()._outcome()
        lines = self._stderr_tail.decode(errors="replace").strip().splitlines()
        if self._command.explain and lines and self._code and reason == self._failure(self._code):
            return status, f"{reason}: {lines[-1]}"
        return status, reason

    def _output(self) -> dict[str, Any] | None:
        if self._pid is None:
            return None
        output = self._stdout.removesuffix(b"\n")
        # No task may use a cut output, and the log has all of it, so only its start is worth storing.
        cut = len(output) > _OUTPUT_LIMIT
        text = output[: _PREVIEW if cut else None].decode(errors="surrogateescape")
        return {"json": encode_basestring_ascii(text), "cut": cut}

    def _release(self) -> None:
        if self._pid and self._code is None:
            del self._loop.children[self._pid]
        if self._stdin:
            self._stdin.close()
        if self._context_file:
            with suppress(OSError):
                os.unlink(self._context_file)
