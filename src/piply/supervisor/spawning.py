"""Starts programs, and says in plain words why one did not start or how it ended."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _socket
import errno
import os
import resource
from contextlib import suppress

from piply.supervisor import marks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

_MOST_DESCRIPTORS = (1 << 20, 10240)  # The second is all that macOS grants.
_SIGNALS = tuple(_signal.valid_signals() - {_signal.SIGKILL, _signal.SIGSTOP})


class StartError(Exception):
    """Its text is the reason that the task fails with."""


class Descriptors(list[int]):
    """Closed on leaving the block, except those that were handed on."""

    def pipe(self) -> tuple[int, int]:
        self.extend(ends := os.pipe())
        return ends

    def socket_pair(self) -> tuple[int, int]:
        ours, theirs = (end.detach() for end in _socket.socketpair())
        self.extend((ours, theirs))
        return ours, theirs

    def hand_on(self, descriptor: int) -> int:
        self.remove(descriptor)
        return descriptor

    def __enter__(self) -> Descriptors:
        return self

    def __exit__(self, *_: object) -> None:
        for descriptor in self:
            os.close(descriptor)


class Spawner:
    """`posix_spawn` cannot set a child's folder or limits, so the supervisor takes them on for a moment."""

    def __init__(self) -> None:
        self.null = os.open(os.devnull, os.O_RDWR)
        self._home = os.open(".", os.O_RDONLY)
        self._stdio = (self.null, self.null, os.dup(2))
        self._task_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
        self._own_limit = _raise_descriptor_limit(*self._task_limit)
        _set_stdio(self._stdio)

    def spawn(
        self, argv: Sequence[str], env: Mapping[str, str], cwd: str, stdio: Sequence[int], mark: int
    ) -> int:
        try:
            _enter(cwd)
            program = _locate(argv[0], env)
            # Not as file actions, which refuse descriptors above the task's limit.
            _set_stdio(stdio)
            resource.setrlimit(resource.RLIMIT_NOFILE, self._task_limit)
            return _spawn(program, argv, {**env, **marks.wear(mark)})
        finally:
            marks.wear(None)
            resource.setrlimit(resource.RLIMIT_NOFILE, self._own_limit)
            _set_stdio(self._stdio)
            os.fchdir(self._home)


def _raise_descriptor_limit(soft: int, hard: int) -> tuple[int, int]:
    for wanted in _MOST_DESCRIPTORS:
        with suppress(ValueError, OSError):
            ceiling = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, ceiling), hard))
            break
    return resource.getrlimit(resource.RLIMIT_NOFILE)


def _set_stdio(descriptors: Sequence[int]) -> None:
    for target, descriptor in enumerate(descriptors):
        os.dup2(descriptor, target)


def _enter(folder: str) -> None:
    try:
        os.chdir(folder)
    except OSError as error:
        raise StartError(explain_folder(folder, error)) from error


def explain_folder(folder: str, error: OSError) -> str:
    if isinstance(error, FileNotFoundError):
        return f"the folder {folder} does not exist"
    return f"cannot enter the folder {folder}: {error.strerror}"


def _locate(program: str, env: Mapping[str, str]) -> str:
    if "/" in program:
        return program
    for folder in env.get("PATH", os.defpath).split(":"):
        path = f"{folder or '.'}/{program}"
        if os.access(path, os.X_OK) and not os.path.isdir(path):
            return path
    raise StartError(f"program not found: {program}")


def _spawn(program: str, argv: Sequence[str], env: Mapping[str, str]) -> int:
    try:
        return os.posix_spawn(program, list(argv), env, setsid=True, setsigdef=_SIGNALS)
    except FileNotFoundError as error:
        if os.path.exists(program):
            raise StartError(f"the interpreter on the #! line of {program} was not found") from error
        raise StartError(f"program not found: {program}") from error
    except PermissionError as error:
        raise StartError(f"{program} is not executable; try chmod +x") from error


def explain_error(error: Exception) -> str:
    if isinstance(error, StartError):
        return str(error)
    if not isinstance(error, OSError):
        return f"could not start: {error}"
    causes: dict[int | None, str] = {
        errno.EMFILE: "too many open files; run fewer tasks at once, or raise `ulimit -Hn`",
        errno.EAGAIN: "too many processes; run fewer tasks at once, or raise `ulimit -u`",
        errno.E2BIG: "its arguments or environment are too large; pass large values in a file",
        errno.ENOEXEC: f"{error.filename} is not a program; a script needs a #! line",
    }
    return f"could not start: {causes.get(error.errno, error.strerror)}"


def explain_exit(code: int) -> str:
    if code >= 0:
        return f"exited with code {code}"
    import signal

    names = {member.value: member.name for member in signal.Signals}
    return f"killed by {names.get(-code, f'signal {-code}')}"
