"""`piply debug`, and the terminal that `run --debug now` lends to a function that has failed."""

import os
import signal
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import chdir, closing, contextmanager, suppress
from pathlib import Path

import click

from piply.cli.target import Target, run_argument, with_target
from piply.operations import debugging
from piply.store import pipelines


class Terminal:
    """A socket in the state folder, at which failed functions queue for this process's input and output."""

    def __init__(self, state: Path) -> None:
        self.address = debugging.new_address()
        self._path = state / self.address
        self._socket = socket.socket(socket.AF_UNIX)
        with chdir(state):  # a socket's path must be short
            self._socket.bind(self.address)
        self._socket.listen()
        self._socket.setblocking(False)

    def lend(self) -> None:
        """If a function is waiting, let it have the terminal until its debugger ends."""
        try:
            borrower, _ = self._socket.accept()
        except BlockingIOError:
            return
        with borrower, suppress(ConnectionError, ValueError):
            borrower.setblocking(True)
            pid = int(borrower.recv(32))
            # Ctrl-C comes here, but is meant for the debugger.
            previous = signal.signal(signal.SIGINT, lambda *_: _interrupt(pid))
            try:
                socket.send_fds(borrower, [b"t"], [sys.stdin.fileno(), _screen()])
                borrower.recv(1)
            finally:
                signal.signal(signal.SIGINT, previous)

    def close(self) -> None:
        self._socket.close()
        self._path.unlink(missing_ok=True)


@contextmanager
def debugger_for(
    target: Target, name: str, mode: str | None, *, wait: bool
) -> Iterator[tuple[str | None, Callable[[], None] | None]]:
    """What to ask of the run, and what to call now and then while waiting for it."""
    if mode != "now":
        yield mode, None
        return
    if target.server or not wait:
        raise click.UsageError("--debug now needs this terminal: drop --server and --detach, or use `later`.")
    pipelines.get(target.project.db, name)  # without it there may be no state folder to listen in
    with closing(Terminal(target.project.folder.path)) as terminal:
        yield terminal.address, terminal.lend


def _screen() -> int:
    """Standard output, unless it is redirected away from a terminal."""
    return (sys.stderr if sys.stderr.isatty() and not sys.stdout.isatty() else sys.stdout).fileno()


def _interrupt(pid: int) -> None:
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGINT)


@click.command()
@run_argument
@click.argument("task_id", metavar="TASK")
@with_target()
def debug(target: Target, run_id: str, task_id: str) -> None:
    """Open pdb at a failure that `run --debug later` saved."""
    argv = debugging.command(target.project, run_id, task_id)
    target.project.close()
    os.execv(argv[0], argv)
