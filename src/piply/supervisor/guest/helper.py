"""A warm interpreter. It forks whenever the supervisor sends descriptors, and reports each fork's exit.

A fork reads its own job, so no call's secrets or arguments are left in the memory of the next.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _socket
import gc
import os
import select
import sys
import warnings
from contextlib import suppress
from itertools import count

from .. import marks, wire
from . import call, failures, shutdown, signature, sources


class Helper:
    def __init__(self) -> None:
        self._socket = _socket.socket(fileno=os.dup(0))
        null = os.open(os.devnull, os.O_RDONLY)
        os.dup2(null, 0)
        os.close(null)
        self._tickets = count()
        self._children: dict[int, int] = {}
        self._woken, self._wake = os.pipe()
        os.set_blocking(self._wake, False)

    def warm_up(self) -> None:
        modules, import_paths, env = wire.receive(self._socket.fileno())
        self._watch(os.path.join(sys.prefix, "pyvenv.cfg"))
        sources.install(on_load=None)
        call.rehearse()
        sources.install(on_load=self._watch)
        sources.search_first(import_paths)
        for module in modules:
            _preload(module)
        sources.install(on_load=None)
        sources.unsaved.clear()
        os.environ.update(env)
        for folder in filter(sources.holds_packages, sys.path):
            self._watch(folder)
        shutdown.remember_open_files()
        # A collection in a fork would otherwise copy every page of the heap.
        gc.freeze()

    def serve(self) -> None:
        _signal.set_wakeup_fd(self._wake, warn_on_full_buffer=False)
        _signal.signal(_signal.SIGCHLD, lambda *_: None)
        self._tell("ready")
        while True:
            readable = select.select([self._woken, self._socket.fileno()], [], [])[0]
            if self._woken in readable:
                self._reap()
            if self._socket.fileno() in readable:
                order, rights, _, _ = self._socket.recvmsg(1, _socket.CMSG_SPACE(12))
                if not order:
                    return
                self._fork(memoryview(rights[0][2]).cast("i").tolist())

    def kill_children(self) -> None:
        for pid in self._children:
            marks.send(-pid, _signal.SIGKILL)

    def _tell(self, *message: object) -> None:
        self._socket.sendall(wire.frame(message))

    def _watch(self, path: str) -> None:
        self._tell("watch", path, signature(path))

    def _fork(self, descriptors: list[int]) -> None:
        ticket = next(self._tickets)
        try:
            pid = os.fork()
        except OSError as error:
            self._tell("refused", ticket, error.errno)
        else:
            if pid == 0:
                self._become_call(*descriptors)
            self._children[pid] = ticket
        for descriptor in descriptors:
            os.close(descriptor)

    def _become_call(self, channel: int, stdout: int, stderr: int) -> None:
        code = 1
        try:
            os.setsid()
            _signal.set_wakeup_fd(-1)
            _signal.signal(_signal.SIGCHLD, _signal.SIG_DFL)
            os.dup2(stdout, 1)
            os.dup2(stderr, 2)
            os.set_inheritable(channel, False)
            for descriptor in (stdout, stderr, self._woken, self._wake, self._socket.detach()):
                os.close(descriptor)
            code = call.serve(channel)
        except BaseException as error:
            sys.excepthook(type(error), error, error.__traceback__)
        finally:
            os._exit(code)

    def _reap(self) -> None:
        os.read(self._woken, 4096)
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] in self._children:
                    self._tell("exited", self._children.pop(ended[0]), os.waitstatus_to_exitcode(ended[1]))


def _preload(module: str) -> None:
    try:
        __import__(module)
    except BaseException as error:
        if not isinstance(error, (ModuleNotFoundError, SystemExit)):
            print(failures.format_traceback(error), end="", file=sys.stderr)
        sys.exit(f"cannot preload {module}: {' '.join(failures.summarise(error).split())}")


def main() -> None:
    sys.stdout.reconfigure(errors="surrogateescape")  # type: ignore[union-attr]
    # Preloaded libraries start threads, and look after them across a fork.
    warnings.filterwarnings("ignore", category=DeprecationWarning, module=__name__)
    helper = Helper()
    helper.warm_up()
    with suppress(ConnectionError):
        helper.serve()
    helper.kill_children()
    os._exit(0)
