"""Keeps warm interpreters, and hands each call a fork of the right one."""

from __future__ import annotations

import _socket
import os
import sys
from _signal import SIGKILL  # type: ignore[import-not-found]
from itertools import count

from piply.supervisor import marks, wire
from piply.supervisor.guest import command, signature
from piply.supervisor.logs import Stream
from piply.supervisor.loop import Channel
from piply.supervisor.masking import to_bytes
from piply.supervisor.spawning import Descriptors, explain_error, explain_exit

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Hashable, Sequence
    from typing import Any

    from piply.supervisor.calls import CallTask
    from piply.supervisor.protocol import Call, Job
    from piply.supervisor.server import Server

# What an interpreter, or a library as it is imported, reads once. A preload sees nothing else,
# so one task's variables never shape another's modules.
_START_UP_VARIABLES = (
    *("PYTHON", "LD_", "DYLD_", "LANG", "LC_", "TZ", "HOME", "PATH", "TMPDIR", "USER", "XDG_", "MALLOC_"),
    *("VIRTUAL_ENV", "CONDA_", "PYENV_", "SSL_CERT_", "OPENSSL_", "OBJC_", "JAVA_HOME", "COVERAGE_"),
    *("OMP_", "MKL_", "OPENBLAS_", "NUMEXPR_", "NUMBA_", "NPY_", "POLARS_", "CUDA_", "TF_", "JAX_", "MPL"),
)
_IDLE_SECONDS = 90.0
_MOST_IDLE = 8
_MOST_ORDERED = 8
_MOST_COMPILED = 64
_LAST_WORDS = 1 << 16


class Helpers:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._current: dict[Hashable, Helper] = {}

    def find(self, job: Job, call: Call) -> Helper:
        env = {name: value for name, value in job.env.items() if name.startswith(_START_UP_VARIABLES)}
        places = [call.python, *env.get("PYTHONPATH", "/").split(":")]
        cwd = "/" if all(place.startswith("/") for place in places) else job.cwd
        import_paths = tuple(call.import_paths) if call.preload else ()
        key = (call.python, cwd, tuple(call.preload), import_paths, frozenset(env.items()))
        helper = self._current.pop(key, None)
        if helper and not helper.is_current():
            helper.retire()
        if not helper or helper.retired:
            self._make_room()
            helper = Helper(self._server, call.python, env, cwd)
            helper.warm_up(call.preload, import_paths, job)
        self._current[key] = helper
        return helper

    def _make_room(self) -> None:
        """Retire those that were used longest ago."""
        idle = [helper for helper in self._current.values() if helper.is_idle() and not helper.retired]
        for helper in idle[:-_MOST_IDLE]:
            helper.retire()
        self._current = {key: helper for key, helper in self._current.items() if not helper.retired}


def _is_harmless(name: str, value: str) -> bool:
    """A variable that cannot be set must fail its own call, not the helper."""
    return name.isidentifier() and value.isprintable()


class Fork:
    """A child of a helper, made ahead of the call that it will run."""

    def __init__(self, helper: Helper, channel: int, pipes: tuple[int, int]) -> None:
        self.channel = Channel(helper.loop, channel, self._hear)
        self.pipes = pipes
        self.pid = 0
        self.task: CallTask | None = None
        self._helper = helper

    def close(self) -> None:
        self.channel.close()
        if not self.task:
            for descriptor in self.pipes:
                os.close(descriptor)

    def _hear(self, message: Any) -> None:
        if message and self.task:
            self.task.hear(*message)
        elif message:
            self.pid = message
            self._helper.dispatch()


class Helper:
    def __init__(self, server: Server, python: str, env: dict[str, str], cwd: str) -> None:
        self.loop = server.loop
        self.retired = False
        self._python = python
        self._ready = False
        self._watched = {python: signature(python)}
        self._waiting: dict[CallTask, None] = {}
        self._running: dict[CallTask, int] = {}
        self._forks: dict[int, Fork] = {}
        self._spares: dict[int, Fork] = {}
        self._tickets = count()
        self._said = b""
        self._env: dict[str, str] = {}
        self._bytecode: dict[str | None, dict[str, bytes]] = {}
        argv = command(python, "helper")
        with Descriptors() as opened:
            (ours, theirs), (output, their_output) = opened.socket_pair(), opened.pipe()
            stdio = (theirs, their_output, their_output)
            self._pid = server.spawner.spawn(argv, env, cwd, stdio, marks.of(server.id, marks.HELPERS))
            self._channel = Channel(self.loop, opened.hand_on(ours), self._hear)
            self._output = Stream(self.loop, opened.hand_on(output), (), self._note, lambda: None)
        self.loop.children[self._pid] = self._died

    def warm_up(self, preload: Sequence[str], import_paths: Sequence[str], job: Job) -> None:
        """After its preload it takes on this job's variables, which most later jobs share."""
        self._env = {
            name: value
            for name, value in job.env.items()
            if _is_harmless(name, value) and not any(secret in value for secret in job.secrets)
        }
        self._channel.write(wire.frame((preload, import_paths, self._env)))

    def _changes_for(self, job: Job, call: Call) -> dict[str, Any]:
        """What a fork lacks. Setting every variable anew would be a fifth of a small call's cost."""
        return {
            "env": dict(job.env.items() - self._env.items()),
            "unset": list(self._env.keys() - job.env.keys()),
            "bytecode": self._bytecode.get(call.path or call.module, {}),
        }

    def keep_bytecode(self, call: Call, compiled: dict[str, bytes]) -> None:
        """For calls that cannot write `__pycache__`. They check it against the source."""
        if len(self._bytecode) >= _MOST_COMPILED:
            self._bytecode.clear()
        self._bytecode.setdefault(call.path or call.module, {}).update(compiled)

    def is_idle(self) -> bool:
        return not self._waiting and not self._running

    def is_current(self) -> bool:
        """Whether its interpreter, its packages and the source that it preloaded are as they were."""
        return all(signature(path) == known for path, known in self._watched.items())

    def admit(self, task: CallTask) -> None:
        self.loop.unschedule(self.retire)
        self._waiting[task] = None
        self.dispatch()

    def hand_over(self, keeper: CallTask, task: CallTask) -> None:
        """Run a call in the fork that an earlier one has kept."""
        ticket = self._running[task] = self._running.pop(keeper)
        self._forks[ticket].task = task
        task.run_in(self._forks[ticket], self._changes_for(task.job, task.call))

    def release(self, task: CallTask) -> None:
        self._waiting.pop(task, None)
        if task in self._running:
            self._forks.pop(self._running.pop(task)).close()
        if self.is_idle() and self._ready and not self.retired:
            self.loop.after(_IDLE_SECONDS, self.retire)
        elif self.is_idle():  # It may be stuck in its preload.
            self.retire()

    def retire(self) -> None:
        """Take no more calls, and end once those in hand have."""
        self.retired = True
        if self.is_idle():
            self.loop.unschedule(self.retire)
            self._shut()

    def dispatch(self) -> None:
        for ticket, fork in list(self._spares.items()):
            if self._waiting and fork.pid and not fork.channel.closed:
                fork.task = task = next(iter(self._waiting))
                del self._waiting[task], self._spares[ticket]
                self._running[task] = ticket
                task.run_in(fork, self._changes_for(task.job, task.call))
        wanted = min(len(self._waiting) + 1, _MOST_ORDERED)
        try:
            while self._ready and len(self._spares) < wanted:
                self._order()
        except ConnectionError:
            pass  # `_died` is about to say why.
        except OSError as error:
            self._refuse(explain_error(error))

    def _order(self) -> None:
        with Descriptors() as opened:
            ours, theirs = zip(opened.socket_pair(), opened.pipe(), opened.pipe(), strict=True)
            rights = b"".join(descriptor.to_bytes(4, sys.byteorder) for descriptor in theirs)
            socket = _socket.socket(fileno=self._channel.descriptor)
            try:
                socket.sendmsg([b"f"], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, rights)])
            finally:
                socket.detach()
            channel, stdout, stderr = map(opened.hand_on, ours)
        ticket = next(self._tickets)  # The helper counts along.
        self._forks[ticket] = self._spares[ticket] = Fork(self, channel, (stdout, stderr))

    def _refuse(self, reason: str) -> None:
        """Fail the waiting calls, unless a fork is on its way to them."""
        if not self._spares:
            for task in list(self._waiting):
                task.stop("failed", reason)

    def _hear(self, message: Any) -> None:
        match message:
            case ("watch", path, known):
                self._watched[path] = known
            case ("ready",):
                self._ready = True
                self.dispatch()
            case ("exited", ticket, code) if ticket in self._forks:
                self._fork_exited(ticket, code)
            case ("refused", ticket, number) if ticket in self._spares:
                self._drop_spare(ticket)
                self._refuse(explain_error(OSError(number, os.strerror(number))))
            case None:
                self._ready, self.retired = False, True

    def _fork_exited(self, ticket: int, code: int) -> None:
        fork = self._forks[ticket]
        if fork.task:
            fork.channel.drain()
            fork.task.exited(code)
            return
        self._drop_spare(ticket)
        if fork.pid:
            self.dispatch()
        else:
            self._refuse(f"could not start: the fork of {self._python} {explain_exit(code)}")

    def _drop_spare(self, ticket: int) -> None:
        del self._spares[ticket]
        self._forks.pop(ticket).close()

    def _note(self, data: bytes) -> None:
        self._said = (self._said + data)[-_LAST_WORDS:]

    def _died(self, code: int) -> None:
        self._channel.drain()
        self._shut()
        said = self._said.decode(errors="replace")
        reason = f"the helper process of {self._python} {explain_exit(code).replace('killed', 'was killed')}"
        if code > 0 and said.strip():
            reason = said.strip().splitlines()[-1]
        for task in list(self._waiting):
            task.log.write(to_bytes(task.presentable(said)))
            task.stop("failed", reason)
        for task in list(self._running):
            task.abandon(reason)

    def _shut(self) -> None:
        self._ready, self.retired = False, True
        self._channel.close()
        self._output.close()
        for ticket in list(self._spares):
            self._drop_spare(ticket)
        if self.loop.children.get(self._pid) == self._died:
            marks.send(-self._pid, SIGKILL)
