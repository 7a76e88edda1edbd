"""Opens pdb at a failure: a live one, on the terminal that `piply run` lends, or a saved one."""

from __future__ import annotations

import io
import os
import pdb
import signal
import socket
import sys
import threading
from contextlib import ExitStack, suppress

from . import failures, wreck

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import TracebackType
    from typing import Any


def visit(error: BaseException, state: str, address: str, task_id: str) -> None:
    """Wait for the terminal, and debug on it. `address` is a socket in the state folder."""
    with socket.socket(socket.AF_UNIX) as lender:
        here = os.getcwd()
        os.chdir(state)  # A socket's path must be short.
        try:
            lender.connect(address)
            lender.sendall(f"{os.getpid()}\n".encode())
            terminal = socket.recv_fds(lender, 1, 2)[1]
        except OSError:
            terminal = []
        finally:
            os.chdir(here)
        if not terminal:
            raise ConnectionError("no `piply run --debug now` is waiting on this machine")
        with ExitStack() as undo:
            _borrow(terminal, undo)
            _leave_with(lender, undo)
            print(f"{task_id} failed:\n{failures.format_traceback(error)}", end="")
            _post_mortem(failures.own_frames(error))


def main() -> None:
    """`piply debug`, in the task's interpreter."""
    report, frames = wreck.load(sys.argv[1])
    print(report, end="")
    _post_mortem(frames)


def _post_mortem(frames: TracebackType | None) -> None:
    with suppress(ImportError):
        import readline  # noqa: F401  # Line editing and history.
    debugger = pdb.Pdb(nosigint=True)
    debugger.reset()
    debugger.interaction(None, frames)
    sys.settrace(None)


def _borrow(terminal: list[int], undo: ExitStack) -> None:
    """Make its input and output this process's own."""
    for target, source in ((0, terminal[0]), (1, terminal[1]), (2, terminal[1])):
        kept = os.dup(target)
        undo.callback(os.close, kept)
        undo.callback(os.dup2, kept, target)
        os.dup2(source, target)
    for descriptor in terminal:
        os.close(descriptor)
    for name in ("stdin", "stdout", "stderr"):
        undo.callback(setattr, sys, name, getattr(sys, name))
    # Unbuffered, so that commands from a pipe that are meant for the next failure stay there.
    sys.stdin = _unbuffered_input()
    sys.stdout = sys.stderr = undo.enter_context(open(1, "w", 1, errors="backslashreplace", closefd=False))  # noqa: SIM115
    undo.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.default_int_handler))


def _unbuffered_input() -> Any:
    text = io.TextIOWrapper(io.FileIO(0, closefd=False), errors="replace")
    text._CHUNK_SIZE = 1  # type: ignore[attr-defined]
    return text


def _leave_with(lender: socket.socket, undo: ExitStack) -> None:
    """If `piply run` dies, the terminal is its shell's again, and nothing here may go on reading it."""
    over = threading.Event()

    def watch() -> None:
        with suppress(OSError):
            lender.recv(1)
        if not over.is_set():
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    undo.callback(lender.shutdown, socket.SHUT_RDWR)
    undo.callback(over.set)
