"""Gets what an attempt needs onto this machine: its commit from git, and its files from the run's owner."""

import json
import logging
import os
import shutil
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial

from redis import RedisError

from piply.errors import StateError
from piply.runner.remote import files
from piply.runner.remote.broker import Broker
from piply.runner.remote.changes import Changes
from piply.runner.remote.messages import Files, Start, Want, pack
from piply.store import checkouts
from piply.store.folder import StateFolder
from piply.store.git import GitError, Mirror
from piply.supervisor.protocol import Exit
from piply.tasks.attempt import Attempt

_ASK_AGAIN_AFTER = 3
_KEPT_FOR = 600.0

log = logging.getLogger("piply")

_Ask = Callable[[str, int], bytes]
"""Gives some of the owner's file at a path, from an offset."""


class _Copy:
    """What this machine knows of one run's folder."""

    def __init__(self) -> None:
        self.fetching = threading.Lock()
        self.shared: set[tuple[str | int, ...]] = set()
        """Each path and version that came from the owner, or went to it."""
        self.unsent: set[str] = set()
        self.read: Counter[str] = Counter()  # by listing


class Supplies:
    def __init__(self, folder: StateFolder, broker: Broker, git_url: str | None) -> None:
        self._folder = folder
        self._broker = broker
        self._git_url = git_url
        self._mirror = Mirror(folder)
        self._changes = Changes()
        self._fetching_commit = threading.Lock()
        self._copies: dict[str, _Copy] = {}
        self._used_at: dict[str, float] = {}
        shutil.rmtree(folder.runs, ignore_errors=True)
        for commit in checkouts.present(folder):
            self._remove_checkout(commit)

    def are_here(self, start: Start) -> bool:
        self._used_at.update(dict.fromkeys(_folders(start), time.monotonic()))
        return (
            self._has_commit(start.attempt.commit)
            and all(self._is_shared(*file) for file in start.files.items())
            and all(self._copy(path).read[path] >= length for path, length in start.listings.items())
        )

    def fetch(self, start: Start, is_wanted: Callable[[], bool]) -> None:
        """Blocks, so it is for a thread."""
        if start.attempt.commit and not self._has_commit(start.attempt.commit):
            with self._fetching_commit:
                self._check_out(start.attempt.commit, self._git_url or start.attempt.repository)
        ask = partial(self._ask, start, is_wanted)
        for path, version in start.files.items():
            with self._copy(path).fetching:
                if not self._download(path, version, ask):
                    raise StateError(f"the output in {path} has vanished from the controller")
        for listing, length in start.listings.items():
            with self._copy(listing).fetching:
                self._catch_up(listing, length, ask)

    def made_by(self, attempt: Attempt, exit: Exit) -> dict[str, list[int]]:
        """Apart from its log. Until they are sent, other tasks' artifacts could be its own just as well."""
        saved_failure = [f"runs/{attempt.key}.debug"] if attempt.debug else []
        made = self._unshared([*files.pickles(exit), *saved_failure])
        for run_id in files.runs_of(attempt):
            copy = self._copy(f"runs/{run_id}")
            changed = files.changed_artifacts(self._folder, self._changes, run_id)
            artifacts = self._unshared(copy.unsent.union(changed))
            copy.unsent = set(artifacts)
            made |= artifacts
        return made

    def note_shared(self, versions: Files) -> None:
        for path, version in versions.items():
            self._copy(path).shared.add((path, *version))

    def sweep(self, in_use: Collection[Start]) -> None:
        """Remove the runs and checkouts that no attempt has needed for a while."""
        now = time.monotonic()
        self._used_at.update({folder: now for start in in_use for folder in _folders(start)})
        for folder in [folder for folder, used_at in self._used_at.items() if now > used_at + _KEPT_FOR]:
            del self._used_at[folder]
            kind, _, name = folder.partition("/")
            if kind == "runs":
                self._copies.pop(folder, None)
                self._changes.forget(f"{self._folder.path}/{folder}/artifacts")
                shutil.rmtree(self._folder.path / folder, ignore_errors=True)
            elif self._has_commit(name):
                self._remove_checkout(name)

    def _remove_checkout(self, commit: str) -> None:
        try:
            if left := checkouts.strip(self._folder, commit, checkouts.set_aside(self._folder, commit)):
                log.warning(left)
        except OSError as error:
            log.warning("cannot remove the checkout of commit %s: %s", commit[:12], error.strerror)

    def _copy(self, path: str) -> _Copy:
        folder = _run_folder(path)
        return self._copies.get(folder) or self._copies.setdefault(folder, _Copy())

    def _is_shared(self, path: str, version: Sequence[int]) -> bool:
        return (path, *version) in self._copy(path).shared

    def _unshared(self, paths: Iterable[str]) -> dict[str, list[int]]:
        found = files.versions(self._folder, paths)
        return {path: version for path, version in found.items() if not self._is_shared(path, version)}

    def _has_commit(self, commit: str | None) -> bool:
        return not commit or (self._folder.checkouts / commit).is_dir()

    def _check_out(self, commit: str, url: str | None) -> None:
        if self._has_commit(commit):
            return  # for the attempt that this one waited behind
        try:
            self._mirror.prepare()
            self._mirror.fetch(url or "", commit)
        except GitError as error:
            hint = "" if self._git_url else " (the worker's --git URL can name another address)"
            raise StateError(f"cannot fetch commit {commit[:12]}: {error}{hint}") from None
        checkouts.ensure(self._folder, commit)

    def _catch_up(self, listing: str, length: int, ask: _Ask) -> None:
        read = self._copy(listing).read
        lines = b"".join(_pieces(listing, read[listing], length, ask))
        if read[listing] + len(lines) < length:
            raise StateError("the list of the run's artifacts has vanished from the controller")
        newest = {path: version for line in lines.splitlines() for path, version in json.loads(line).items()}
        for path, version in newest.items():
            self._download(path, version, ask)  # one that has shrunk since is listed again, or deleted
        read[listing] += len(lines)

    def _download(self, path: str, version: Sequence[int], ask: _Ask) -> bool:
        """Whether this machine now has it."""
        if self._is_shared(path, version):
            return True
        target, incoming = self._folder.path / path, self._folder.path / _run_folder(path) / "incoming"
        target.parent.mkdir(parents=True, exist_ok=True)
        with incoming.open("wb") as file:
            file.writelines(_pieces(path, 0, version[0], ask))
            if file.tell() < version[0]:
                return False
            file.flush()
            files.stamp(file.fileno(), version)
        # First: in between, a task that ends would send it back as its own.
        self.note_shared({path: version})
        incoming.replace(target)
        return True

    def _ask(self, start: Start, is_wanted: Callable[[], bool], path: str, offset: int) -> bytes:
        """Outlasts a restart of the broker or of the owner."""
        want, run_id = Want(start.token, path, offset, os.urandom(8).hex()), start.attempt.run_id
        stream, parcel = self._broker.key("run", run_id), self._broker.key("parcel", want.slip)
        entry = None
        while is_wanted():
            with suppress(RedisError):
                if not (entry and self._broker.redis.xrange(stream, entry, entry)):
                    entry = self._broker.redis.xadd(stream, {"report": pack(want)})
                    self._broker.redis.publish(self._broker.key("news"), run_id)
                if answer := self._broker.redis.blpop([parcel], _ASK_AGAIN_AFTER):
                    return bytes(answer[1])
            time.sleep(0.2)
        raise StateError("it was cancelled")


def _pieces(path: str, offset: int, end: int, ask: _Ask) -> Iterator[bytes]:
    """They stop early if the owner's file does."""
    while offset < end and (data := ask(path, offset)[: end - offset]):
        offset += len(data)
        yield data


def _run_folder(path: str) -> str:
    return "/".join(path.split("/", 2)[:2])


def _folders(start: Start) -> set[str]:
    attempt = start.attempt
    checkout = [f"checkouts/{attempt.commit}"] if attempt.commit else []
    return {
        *(f"runs/{run_id}" for run_id in files.runs_of(attempt)),
        *map(_run_folder, start.files),
        *checkout,
    }
