"""Tells whether files have changed: by their content, and by `stat` only where that cannot be fooled."""

import glob
import hashlib
import hmac
import os
import stat
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from piply.store.stamps import Stamps

_WORTH_REMEMBERING = 1 << 15
_SECOND = 1_000_000_000
_PASSED_OVER = frozenset({"__pycache__", ".git", ".piply"})


class Signature(NamedTuple):
    """Every write changes it, once it has settled. No program can set `changed_ns` back."""

    inode: int
    mode: int
    size: int
    modified_ns: int
    changed_ns: int

    @property
    def tick(self) -> float:
        """Writes that lie closer than this many seconds may get the same time."""
        return 0.025 if self.changed_ns % _SECOND else 2.025

    def settles_in(self) -> float:
        return self.changed_ns / _SECOND + self.tick - time.time()

    def settle(self) -> bool:
        """Wait until the next write is sure to show. That fails only for a time that lies ahead."""
        if 0 < (wait := self.settles_in()) <= self.tick:
            time.sleep(wait)
        return self.settles_in() <= 0


def signature(path: str) -> Signature | None:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return Signature(status.st_ino, status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def members(path: str) -> Iterator[str]:
    """A path, and all that lies beneath it but for caches and piply's own state. Links are followed."""
    yield path
    visited = set()
    for folder, subfolders, names in os.walk(path, followlinks=True) if os.path.isdir(path) else ():
        if (real := os.path.realpath(folder)) in visited:
            subfolders.clear()
            continue
        visited.add(real)
        subfolders[:] = sorted(set(subfolders) - _PASSED_OVER)
        yield from (os.path.join(folder, name) for name in (*subfolders, *sorted(names)))


def matching(patterns: Iterable[str], base: str) -> set[str]:
    """The files that globs name. A folder stands for all that it holds."""
    matches = {
        os.path.normpath(os.path.join(base, match))
        for pattern in patterns
        for match in glob.iglob(os.path.expanduser(pattern), root_dir=base, recursive=True)
        if "__pycache__" not in match.split("/")
    }
    tops = (path for path in matches if os.path.dirname(path) not in matches)
    return {member for path in tops for member in members(path) if not os.path.isdir(member)}


class Digests:
    """Keyed, so that a digest does not help anyone to guess a short secret."""

    def __init__(self, stamps: Stamps) -> None:
        self._stamps = stamps
        self._keyed = hmac.new(stamps.key, digestmod=hashlib.sha256)
        self.origin = self.of_bytes(b"")
        """Digests can be compared only where this is the same."""

    def of_bytes(self, data: bytes) -> str:
        digest = self._keyed.copy()
        digest.update(data)
        return digest.hexdigest()[:32]

    def of_value(self, value: object) -> str:
        """For text, numbers, and lists and mappings of them, whose order counts."""
        return self.of_bytes(ascii(value).encode())

    def of_path(self, path: str) -> str | None:
        """A file's content, or a folder's names and contents. None if there is nothing."""
        seen = signature(path)
        if seen is None or not stat.S_ISDIR(seen.mode):
            return self._of_file(path, seen)
        return self.of_value([(each[len(path) :], self._of_member(each)) for each in members(path)])

    def _of_member(self, path: str) -> str | None:
        seen = signature(path)
        return "folder" if seen and stat.S_ISDIR(seen.mode) else self._of_file(path, seen)

    def _of_file(self, path: str, seen: Signature | None) -> str | None:
        if seen is None:
            return None
        if not stat.S_ISREG(seen.mode):  # a pipe or a device is never the same twice
            return os.urandom(16).hex()
        if seen.size < _WORTH_REMEMBERING:
            with open(path, "rb", buffering=0) as file:
                return self.of_bytes(file.readall())
        return self.remembered(path, [path], lambda: self._of_large_file(path))

    def _of_large_file(self, path: str) -> str:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, self._keyed.copy).hexdigest()[:32]

    def remembered(self, name: str, paths: Sequence[str], compute: Callable[[], str | None]) -> str | None:
        """A costly digest, which is computed again only after a write to one of the files that it is of."""

        def look() -> list[Signature]:
            return [seen for seen in map(signature, paths) if seen and seen.size]

        before = look()
        if known := self._stamps.digest(name, state := str([*map(tuple, before)])):
            return known
        settled = all(each.settle() for each in before)
        if (digest := compute()) and settled and look() == before:
            self._stamps.remember_digest(name, state, digest)
        return digest
