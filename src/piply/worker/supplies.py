"""Gets what an attempt needs onto this machine: its commit from git, and its files from the run's owner."""

import os
import shutil
import threading
import time
from collections.abc import Callable, Collection
from contextlib import suppress

from redis import RedisError

from piply.errors import StateError
from piply.runner.remote import files
from piply.runner.remote.broker import Broker
from piply.runner.remote.messages import Start, Want, pack
from piply.store import checkouts
from piply.store.folder import StateFolder
from piply.store.git import GitError, Mirror

_ASK_AGAIN_AFTER = 3
_KEPT_FOR = 600.0


class Supplies:
    def __init__(self, folder: StateFolder, broker: Broker, git_url: str | None) -> None:
        self.known: dict[str, list[int]] = {}
        """The version of each file that came from the owner, or went to it."""
        self._folder = folder
        self._broker = broker
        self._git_url = git_url
        self._mirror = Mirror(folder)
        self._fetching_commit = threading.Lock()
        self._fetching_file: dict[str, threading.Lock] = {}  # by run
        self._used_at: dict[str, float] = {}
        for leftovers in (folder.runs, folder.checkouts):
            shutil.rmtree(leftovers, ignore_errors=True)

    def are_here(self, start: Start) -> bool:
        self._used_at.update(dict.fromkeys(_folders(start), time.monotonic()))
        return self._has_commit(start.attempt.commit) and all(self._has(start, path) for path in start.files)

    def fetch(self, start: Start, is_wanted: Callable[[], bool]) -> None:
        """Blocks, so it is for a thread."""
        if start.attempt.commit and not self._has_commit(start.attempt.commit):
            with self._fetching_commit:
                self._check_out(start.attempt.commit, self._git_url or start.attempt.repository)
        for path in start.files:
            with self._fetching_file.setdefault(_run_folder(path), threading.Lock()):
                if not self._has(start, path):
                    self._download(start, path, is_wanted)

    def unknown_to_owner(self, found: dict[str, list[int]]) -> dict[str, list[int]]:
        return {path: version for path, version in found.items() if self.known.get(path) != version}

    def sweep(self, in_use: Collection[Start]) -> None:
        """Remove the runs and checkouts that no attempt has needed for a while."""
        now = time.monotonic()
        self._used_at.update({folder: now for start in in_use for folder in _folders(start)})
        unused = {folder for folder, used_at in self._used_at.items() if now > used_at + _KEPT_FOR}
        for folder in unused:
            del self._used_at[folder]
            self._fetching_file.pop(folder, None)
            shutil.rmtree(self._folder.path / folder, ignore_errors=True)
        for path in [path for path in list(self.known) if _run_folder(path) in unused]:
            del self.known[path]

    def _has(self, start: Start, path: str) -> bool:
        return self.known.get(path) == start.files[path]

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

    def _download(self, start: Start, path: str, is_wanted: Callable[[], bool]) -> None:
        size = start.files[path][0]
        target, partial = self._folder.path / path, self._folder.path / _run_folder(path) / "incoming"
        target.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            while file.tell() < size and (data := self._ask(start, path, file.tell(), is_wanted)):
                file.write(data)
            if file.tell() < size:
                raise StateError(f"{target.name} changed or vanished on the controller while it was fetched")
            file.flush()
            files.stamp(file.fileno(), start.files[path])
        self.known[path] = list(start.files[path])
        partial.replace(target)

    def _ask(self, start: Start, path: str, offset: int, is_wanted: Callable[[], bool]) -> bytes:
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
        return b""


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
