"""The files that go with an attempt, and the owner's care in taking them in."""

import hashlib
import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from piply.errors import InputError, StateError
from piply.runner.remote.changes import Changes
from piply.runner.remote.messages import End, Piece, Want
from piply.store.folder import StateFolder
from piply.supervisor import wire
from piply.supervisor.protocol import Output
from piply.tasks.attempt import Attempt

_PARCEL = 1 << 22
_PERMISSIONS = 0o777
_GAP_NOTE = b"\n[piply: the broker lost part of this log]"


def runs_of(attempt: Attempt) -> set[str]:
    """A resumed run keeps using the first try's `{artifacts_dir}`."""
    return {attempt.run_id, str(attempt.data["run_id"])}


def versions(folder: StateFolder, paths: Iterable[str]) -> dict[str, list[int]]:
    """Of those that are plain files. A link is never followed off the machine."""
    found = {}
    for path in paths:
        with suppress(OSError):
            if stat.S_ISREG((status := os.lstat(f"{folder.path}/{path}")).st_mode):
                found[path] = [status.st_size, status.st_mtime_ns, status.st_mode & _PERMISSIONS]
    return found


def stamp(descriptor: int, version: Sequence[int]) -> None:
    """Make a whole copy the same version as its original."""
    _, changed, permissions = version
    os.fchmod(descriptor, permissions & _PERMISSIONS)
    os.utime(descriptor, ns=(changed, changed))


def changed_artifacts(folder: StateFolder, changes: Changes, run_id: str) -> list[str]:
    state = f"{folder.path}/"
    return [path.removeprefix(state) for path in changes.take(str(folder.artifacts(run_id)))]


def pickles(value: object) -> Iterator[str]:
    """The files of the outputs anywhere in an attempt or an exit."""
    if isinstance(value, Output):
        yield from filter(None, [value.file])
    elif isinstance(value, tuple | list | dict):
        for member in value.values() if isinstance(value, dict) else value:
            yield from pickles(member)


class Delivery:
    """One attempt's traffic in files. What a worker says of a path is never trusted.

    A piece is written at its offset, so one that comes again, or to the next owner, does no harm.
    """

    def __init__(self, folder: StateFolder, attempt: Attempt) -> None:
        self._folder = folder
        self._attempt = attempt

    def serve(self, want: Want) -> bytes:
        given = want.path in pickles(self._attempt)
        with (self._folder.path / want.path if given else self._locate(want.path)).open("rb") as file:
            file.seek(want.offset)
            return file.read(_PARCEL)

    def take(self, piece: Piece, data: bytes) -> None:
        target = self._locate(piece.path)
        is_log = target.suffix == ".log" and target.parent.parent == self._folder.runs
        path = target if is_log else self._staged(piece.path)
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o666), "wb") as file:
            gap = piece.offset - file.seek(0, os.SEEK_END)
            if gap > 0 and not is_log:
                return  # `settle` will find it short
            if gap > 0:
                file.write(_GAP_NOTE.ljust(gap - 1)[: gap - 1] + b"\n")
            file.seek(piece.offset)
            file.write(data)

    def settle(self, end: End) -> None:
        """Put the finished attempt's files in place, durably."""
        file = end.exit.output and end.exit.output.file
        if file and file not in end.files and file not in pickles(self._attempt):
            raise InputError(f"{file!r} is not a file of this run")
        for path, version in end.files.items():
            target, staged = self._locate(path), self._staged(path)
            if versions(self._folder, [path]).get(path) == version and not staged.exists():
                continue  # by an owner that died before it could commit
            if target.is_dir() or any(map(Path.is_file, target.parents)):
                name = path.partition("/artifacts/")[2]
                raise StateError(f"{name} would replace a folder with a file, or a file with a folder")
            for parent in (target.parent, staged.parent):
                parent.mkdir(parents=True, exist_ok=True)
            with staged.open("ab") as whole:
                if whole.tell() != version[0]:
                    raise StateError(f"the broker lost part of {target.name}")
                stamp(whole.fileno(), version)
                os.fsync(whole.fileno())
            staged.replace(target)
            wire.sync_folder(str(target.parent))

    def _staged(self, path: str) -> Path:
        name = hashlib.sha256(os.fsencode(path)).hexdigest()[:16]
        return self._folder.runs / f"{self._attempt.key}.{name}.part"

    def _locate(self, path: str) -> Path:
        for run_id in runs_of(self._attempt):
            root = self._folder.runs / run_id
            rest = path.removeprefix(f"runs/{run_id}/")
            known = rest != path and ("/" not in rest or rest.startswith("artifacts/"))
            # Equal only if there is no `..`, doubled slash or link on the way.
            if known and os.path.realpath(root / rest) == f"{os.path.realpath(root)}/{rest}":
                return root / rest
        raise InputError(f"{path!r} is not a file of this run")
