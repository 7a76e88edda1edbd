"""Reads the manifest files under a path, and those that they include."""

import os
import re
import stat
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from piply.errors import ManifestError, Problem
from piply.manifest.limits import MAX_BYTES, TOO_LARGE
from piply.manifest.resource import Document
from piply.manifest.walk import IGNORE_FILE, manifest_paths

_COARSEST_TIMESTAMP = 3.0
_INCLUDE_KEY = re.compile(rb"include[\"']?[ \t]*:")


class Memory:
    """Spares a reader that comes back again and again the files that have not changed."""

    def __init__(self) -> None:
        self._before: dict[tuple[object, ...], Document] = {}
        self._now: dict[tuple[object, ...], Document] = {}
        self._settled_by = 0.0

    def begin(self) -> None:
        """Start a reading. Only what the last one met is kept."""
        self._before, self._now = self._now, {}
        self._settled_by = time.time() - _COARSEST_TIMESTAMP

    def recall(self, path: str, status: os.stat_result, read: Callable[[str, int], Document]) -> Document:
        version = (path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        document = self._before.get(version) or read(path, status.st_size)
        # A younger file can change again without its timestamps moving.
        if status.st_ctime < self._settled_by:
            self._now[version] = document
        return document


def collect(
    path: Path,
    record: Callable[[str], str],
    *,
    single_file: bool = False,
    included: list[str] | None = None,
    memory: Memory | None = None,
) -> list[Document]:
    """Each file once, in a fixed order. What cannot be read is an error, never taken for deleted.

    `included` gains the recorded path of each file or folder that an `include` names or matches.
    """
    if single_file and os.path.isdir(path):
        raise ManifestError(
            [Problem(record(str(path)), None, "this is a folder: name a file, or pass it with -f")]
        )
    collection = _Collection(record, memory or Memory())
    collection.add(os.path.abspath(path), pipe_allowed=True)  # As in `-f <(generate)`.
    if collection.problems:
        raise ManifestError(collection.problems)
    if included is not None:
        included += collection.included
    return collection.documents


class _Collection:
    def __init__(self, record: Callable[[str], str], memory: Memory) -> None:
        self.record = record
        self.memory = memory
        self.documents: list[Document] = []
        self.problems: list[Problem] = []
        self.included: list[str] = []
        self.seen: set[tuple[int, int]] = set()

    def report(self, path: str, message: str) -> None:
        self.problems.append(Problem(self.record(path), None, message))

    def unreadable(self, error: OSError, path: str = "") -> None:
        path = error.filename or path
        advice = f". Mend the link, or list it in {IGNORE_FILE}." if os.path.islink(path) else ""
        self.report(path, f"cannot be read: {error.strerror}{advice}")

    def add(self, path: str, *, pipe_allowed: bool = False) -> None:
        try:
            status = os.stat(path)
            if (status.st_dev, status.st_ino) in self.seen:
                return
            self.seen.add((status.st_dev, status.st_ino))
            if stat.S_ISDIR(status.st_mode):
                for found in manifest_paths(path, self.unreadable):
                    self.add(found)
            elif pipe_allowed or stat.S_ISREG(status.st_mode):
                self.add_file(path, self.memory.recall(path, status, self.read))
            else:
                self.report(path, f"this is not a regular file: remove it, or list it in {IGNORE_FILE}")
        except OSError as error:
            self.unreadable(error, path)

    def read(self, path: str, size: int) -> Document:
        with open(path, "rb") as file:
            content = file.read(min(size, MAX_BYTES) + 1)
            if size < len(content):  # A pipe, or a file that is growing.
                content += file.read(MAX_BYTES)
        return Document(self.record(path), content)

    def add_file(self, path: str, document: Document) -> None:
        if len(document.content) > MAX_BYTES:
            self.report(path, TOO_LARGE)
        elif not document.file.isascii() and re.search("[\ud800-\udfff]", document.file):
            self.report(os.fsencode(path).decode(errors="replace"), "the file's name is not UTF-8: rename it")
        else:
            self.documents.append(document)
            for line, pattern in includes(document):
                if not self.include(os.path.dirname(path), pattern):
                    self.problems.append(
                        Problem(document.file, line, f"include: nothing matches '{pattern}'")
                    )

    def include(self, folder: str, pattern: str) -> bool:
        """Add what a path or glob names, unless it, or the folder of the glob, does not exist."""
        parts = Path(os.path.expanduser(pattern)).parts
        fixed = next((index for index, part in enumerate(parts) if re.search(r"[*?\[]", part)), len(parts))
        root = os.path.normpath(os.path.join(folder, *parts[:fixed]))
        if not os.path.lexists(root):
            return False
        matches = list(manifest_paths(root, self.unreadable, parts[fixed:])) if parts[fixed:] else [root]
        for match in matches:
            self.included.append(self.record(match))
            self.add(match)
        return True


def includes(document: Document) -> Iterator[tuple[int, str]]:
    """The patterns under a top-level `include`. Mistakes in the file are the reader's to report."""
    # Without its zero bytes, UTF-16 spells the key as UTF-8 does.
    if not _INCLUDE_KEY.search(document.content.replace(b"\0", b"")):
        return
    from piply.manifest import syntax

    for root in syntax.parse(document)[0]:
        if isinstance(root.value, dict) and "kind" not in root.value:
            written = root.value.get("include")
            patterns = written if isinstance(written, list) else [written]
            line = root.lines.get(id(root.value), {}).get("include", root.line)
            yield from ((line, str(pattern)) for pattern in patterns if pattern and isinstance(pattern, str))
