"""The files that go with an attempt, and the owner's care in taking them in."""

import hashlib
import json
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from piply.errors import InputError, StateError
from piply.runner.remote.messages import End, Files, Piece, Want
from piply.store.folder import StateFolder
from piply.supervisor import wire
from piply.supervisor.protocol import Output
from piply.tasks.attempt import Attempt

_PARCEL = 1 << 22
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
                found[path] = [status.st_size, status.st_mtime_ns]
    return found


def artifacts(folder: StateFolder, attempt: Attempt) -> Iterator[str]:
    state = f"{folder.path}/"
    for run_id in runs_of(attempt):
        for parent, _, names in os.walk(f"{state}runs/{run_id}/artifacts"):
            yield from (f"{parent.removeprefix(state)}/{name}" for name in names)


def inputs(folder: StateFolder, attempt: Attempt) -> Files:
    """The large outputs that it is given and, unless it cannot be expecting any, the run's artifacts."""
    follows = attempt.outputs or attempt.mapped or not attempt.key.endswith(".1")
    wanted = follows or "artifacts_dir" in json.dumps(attempt.task)
    return versions(folder, [*pickles(attempt), *(artifacts(folder, attempt) if wanted else ())])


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
        for path, (size, changed) in end.files.items():
            target, staged = self._locate(path), self._staged(path)
            if versions(self._folder, [path]).get(path) == [size, changed] and not staged.exists():
                continue  # by an owner that died before it could commit
            target.parent.mkdir(parents=True, exist_ok=True)
            with staged.open("ab") as whole:
                if whole.tell() != size:
                    raise StateError(f"the broker lost part of {target.name}")
                os.utime(whole.fileno(), ns=(changed, changed))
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
