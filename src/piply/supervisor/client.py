"""An owner's handle on a supervisor: one that it spawned, or one that an earlier owner left."""

import fcntl
import os
import signal
import socket
import sys
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from piply.errors import StateError
from piply.supervisor import journal, marks, wire
from piply.supervisor.protocol import Command, Exit, Job, Output

_BOOT = "import sys; sys.path.append(sys.argv[1]); from piply.supervisor.server import main; main()"
_BOOT_VARIABLES = ("LANG", "LC_", "LD_", "DYLD_")
_KILL_ROUNDS = 20


class Supervisor(ABC):
    """Every key that is started or adopted gets exactly one `Exit` from `poll`."""

    def __init__(self, state: Path, id: str, keys: Iterable[str] = ()) -> None:
        self.id = id
        self._folder = os.path.join(state, journal.FOLDER, id)
        self._awaited = dict.fromkeys(keys)
        self._journal = journal.Reader(self._folder)
        self._gone = False

    @staticmethod
    def spawn(state: Path) -> "Supervisor":
        """Start a supervisor. It boots while the caller carries on."""
        try:
            return _Spawned(state)
        except OSError as error:
            raise StateError(f"cannot start a supervisor in {state}: {error.strerror}") from error

    @staticmethod
    def adopt(state: Path, id: str, keys: Collection[str]) -> "Supervisor":
        """Follow attempts that were sent to a supervisor whose owner is gone."""
        return _Adopted(state, id, keys)

    @property
    def alive(self) -> bool:
        """False once nothing more will come from it."""
        return not self._gone or bool(self._awaited)

    @abstractmethod
    def start(self, job: Job) -> None: ...

    @abstractmethod
    def cancel(self, key: str) -> None: ...

    @abstractmethod
    def dismiss(self, unit: str) -> None:
        """Let a group's process end."""

    def lease(self, terminate_at: float, kill_at: float) -> None:
        """Have every task end by these monotonic times, or with the owner, unless this is called again."""
        raise StateError(f"supervisor {self.id} was adopted, so it takes no lease")

    @abstractmethod
    def acknowledge(self, keys: Iterable[str]) -> None:
        """Say that these exits are committed, so they may be forgotten."""

    @abstractmethod
    def flush(self) -> None:
        """Send what `start`, `cancel` and `acknowledge` have buffered."""

    @abstractmethod
    def fileno(self) -> int | None:
        """Readable when `poll` has news. None means: poll every 50 ms."""

    @abstractmethod
    def poll(self) -> list[Exit]:
        """The attempts that ended since the last call. Never blocks."""

    @abstractmethod
    def close(self, *, owes_attempts: bool = False) -> None:
        """Let go. Tasks keep running, and unacknowledged exits stay for an adopter.

        With `owes_attempts`, some are on record that it never got, so it leaves proof that they never began.
        """

    def _report(self, exits: Iterable[Exit | None]) -> list[Exit]:
        news = [ended for ended in exits if ended and ended.key in self._awaited]
        for ended in news:
            del self._awaited[ended.key]
        return news

    def _consult_journal(self) -> list[Exit]:
        self._journal.refresh()
        exits = {key: self._journalled(key) for key in self._awaited}
        if self._gone and (lost := [key for key, ended in exits.items() if not ended]):
            _kill_remains({marks.of(self.id, key) for key in (*lost, marks.HELPERS)})
            reason = self._cause_of_death()
            exits.update({key: Exit(key, "interrupted", reason) for key in lost})
        return self._report(exits.values())  # last: if a step above fails, no exit goes with it

    def _cause_of_death(self) -> str:
        with suppress(OSError):
            if said := Path(self._folder, journal.LOCK).read_text(errors="replace").strip():
                return f"its supervisor died: {said.splitlines()[-1]}"
        return "its supervisor died"

    def _journalled(self, key: str) -> Exit | None:
        if key in self._journal.exits:
            return _decode(self._journal.exits[key])
        running = self._journal.running_at_seal
        return None if running is None or key in running else Exit(key, "unstarted")


class _Spawned(Supervisor):
    def __init__(self, state: Path) -> None:
        super().__init__(state, os.urandom(8).hex())
        self._outgoing: list[bytes] = []
        self._incoming = bytearray()
        self._socket, theirs = socket.socketpair()
        with theirs, _new_lock(self._folder) as lock:
            self._launcher: int | None = _launch(os.path.abspath(state), self.id, theirs.fileno(), lock)

    def start(self, job: Job) -> None:
        self._outgoing.append(wire.frame(("start", _encode(job))))
        self._awaited[job.key] = None

    def cancel(self, key: str) -> None:
        self._outgoing.append(wire.frame(("cancel", key)))

    def lease(self, terminate_at: float, kill_at: float) -> None:
        self._outgoing.append(wire.frame(("lease", (terminate_at, kill_at))))

    def dismiss(self, unit: str) -> None:
        self._outgoing.append(wire.frame(("dismiss", unit)))

    def acknowledge(self, keys: Iterable[str]) -> None:
        if committed := list(keys):
            self._outgoing.append(wire.frame(("acknowledge", committed)))

    def flush(self) -> None:
        # The supervisor never waits for us, so we may wait for it. If it died, `poll` says so.
        data, self._outgoing = b"".join(self._outgoing), []
        if data and not self._gone:
            with suppress(ConnectionError):
                self._socket.sendall(data, getattr(socket, "MSG_NOSIGNAL", 0))

    def fileno(self) -> int | None:
        return None if self._gone else self._socket.fileno()

    def poll(self) -> list[Exit]:
        self._receive()
        told = {fields["key"]: fields for _, fields in wire.take(self._incoming)}
        if told:
            self._reap_launcher()
        if not self._gone:
            return self._report(map(_decode, told.values()))
        self._journal.exits.update(told)  # kept, should reading the rest fail
        return self._consult_journal()

    def close(self, *, owes_attempts: bool = False) -> None:
        if self._socket.fileno() >= 0:
            if not owes_attempts:
                self._outgoing.append(wire.frame(("leave", None)))
            self.flush()
            self._socket.close()
            self._gone = True
            self._awaited.clear()
            self._reap_launcher()

    def _receive(self) -> None:
        while not self._gone:
            try:
                data = self._socket.recv(1 << 16, socket.MSG_DONTWAIT)
            except BlockingIOError:
                return
            except ConnectionError:
                data = b""
            self._incoming += data
            self._gone = not data

    def _reap_launcher(self) -> None:
        """The process that we started forks the supervisor and exits."""
        if self._launcher:
            with suppress(ChildProcessError):
                os.waitpid(self._launcher, 0)
            self._launcher = None


class _Adopted(Supervisor):
    def __init__(self, state: Path, id: str, keys: Collection[str]) -> None:
        super().__init__(state, id, keys)
        self._to_cancel: list[str] = []

    @property
    def alive(self) -> bool:
        return bool(self._awaited)

    def start(self, job: Job) -> None:
        raise StateError(f"supervisor {self.id} was adopted, so it takes no new tasks")

    def cancel(self, key: str) -> None:
        self._to_cancel.append(key)

    def dismiss(self, unit: str) -> None:
        """A supervisor without an owner keeps no process for later."""

    def acknowledge(self, keys: Iterable[str]) -> None:
        """Another adopter may still need the journal, if only as proof. `sweep` knows when none does."""

    def flush(self) -> None:
        if not self._to_cancel:
            return
        # What a full FIFO refuses goes with the next poll. Open for reading too, it raises no SIGPIPE.
        with suppress(OSError), _opened(f"{self._folder}/{journal.CANCEL}", os.O_RDWR) as fifo:
            while self._to_cancel:
                os.write(fifo, f"{self._to_cancel[-1]}\n".encode())
                self._to_cancel.pop()

    def fileno(self) -> None:
        return None

    def poll(self) -> list[Exit]:
        self.flush()
        # The lock first: once it is free, the journal is final.
        self._gone = self._gone or not _is_running(self._folder)
        return self._consult_journal()

    def close(self, *, owes_attempts: bool = False) -> None:
        self.flush()


def sweep(state: Path, in_use: Collection[str]) -> None:
    """Remove the files of dead supervisors that no running task names."""
    parent = os.path.join(state, journal.FOLDER)
    with suppress(FileNotFoundError), _opened(parent, os.O_RDONLY) as guard:
        fcntl.flock(guard, fcntl.LOCK_EX)
        for name in os.listdir(parent):
            if name not in in_use and not _is_running(f"{parent}/{name}"):
                journal.remove(f"{parent}/{name}")


@contextmanager
def _opened(path: str, flags: int) -> Iterator[int]:
    descriptor = os.open(path, flags | os.O_NONBLOCK, 0o600)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def _new_lock(folder: str) -> Iterator[int]:
    """Make a supervisor's files, locked before `sweep` can take them for a dead one's."""
    parent = os.path.dirname(folder)
    os.makedirs(parent, mode=0o700, exist_ok=True)
    with _opened(parent, os.O_RDONLY) as guard:
        fcntl.flock(guard, fcntl.LOCK_SH)
        os.mkdir(folder, 0o700)
        os.mkfifo(f"{folder}/{journal.CANCEL}", 0o600)
        with _opened(f"{folder}/{journal.LOCK}", os.O_RDWR | os.O_CREAT) as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield lock


def _is_running(folder: str) -> bool:
    try:
        with _opened(f"{folder}/{journal.LOCK}", os.O_RDONLY) as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except (FileNotFoundError, NotADirectoryError):
        pass
    return False


def _launch(state: str, id: str, channel: int, lock: int) -> int:
    """The socket becomes its standard input, and the lock file, where a crash is told, its output."""
    import_root = str(Path(__file__).parents[2])
    options = ["-I", "-S", "-X", f"utf8={sys.flags.utf8_mode}"]
    return os.posix_spawn(
        sys.executable,
        [sys.executable, *options, "-c", _BOOT, import_root, state, id],
        {name: value for name, value in os.environ.items() if name.startswith(_BOOT_VARIABLES)},
        file_actions=[(os.POSIX_SPAWN_DUP2, *pair) for pair in ((channel, 0), (lock, 1), (lock, 2))],
        setsid=True,
        setsigmask=(),
        setsigdef=[signal.SIGTERM],
    )


def _kill_remains(wanted: Collection[int]) -> None:
    # A process may fork between being found and being killed.
    for _ in range(_KILL_ROUNDS):
        pids = [pid for bearers in marks.find(wanted).values() for pid in bearers]
        if not pids:
            return
        for pid in pids:
            marks.send(pid, signal.SIGKILL)


def _encode(job: Job) -> dict[str, Any]:
    """As built-in types alone: the supervisor has no time to import `typing`."""
    action = job.action._asdict()
    if isinstance(job.action, Command):
        action["argv"] = list(job.action.argv)
    else:
        action["kwargs"] = dict(job.action.kwargs)
    context = {
        "json": job.context.json,
        "pickled": [(list(path), output.pickle, output.file) for path, output in job.context.pickled],
        "withheld": dict(job.context.withheld),
    }
    plain = {"action": action, "context": context, "env": dict(job.env), "secrets": tuple(job.secrets)}
    return job._asdict() | plain | {"inner": list(map(_encode, job.inner))}


def _decode(fields: dict[str, Any]) -> Exit:
    output = fields.get("output")
    return Exit(**{**fields, "output": output and Output(**output)})
