"""Finds and reads the manifest files under a path, and those that they include."""

import os
import re
import stat
from collections.abc import Callable, Iterator
from pathlib import Path

from piply.errors import ManifestError, Problem
from piply.manifest.limits import MAX_BYTES, TOO_LARGE
from piply.manifest.resource import Document

IGNORE_FILE = ".piplyignore"
SUFFIXES = (".yaml", ".yml")

_TOOL_FOLDERS = ("node_modules", "__pycache__")
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")
_INCLUDE_KEY = rb"include[\"']?[ \t]*:"

Verdict = Callable[[str], bool | None]
"""What one ignore file says of a path: leave it out, take it back, or nothing."""


def collect(path: Path, record: Callable[[Path], str], *, single_file: bool = False) -> list[Document]:
    """Each file once, in a fixed order. What cannot be read is an error, never taken for deleted."""
    if single_file and os.path.isdir(path):
        raise ManifestError(
            [Problem(record(path), None, "this is a folder: name a file, or pass it with -f")]
        )
    collection = _Collection(record)
    collection.add(os.path.abspath(path), [], named=True)
    if collection.problems:
        raise ManifestError(collection.problems)
    return collection.documents


class _Collection:
    def __init__(self, record: Callable[[Path], str]) -> None:
        self.record = record
        self.documents: list[Document] = []
        self.problems: list[Problem] = []
        self.seen: set[tuple[int, int]] = set()

    def report(self, path: str, message: str) -> None:
        self.problems.append(Problem(self.record(Path(path)), None, message))

    def add(self, path: str, ignores: list[Verdict], *, named: bool = False) -> None:
        try:
            status = os.stat(path)
            if (status.st_dev, status.st_ino) in self.seen:
                return
            self.seen.add((status.st_dev, status.st_ino))
            if stat.S_ISDIR(status.st_mode):
                self.add_folder(path, ignores, named=named)
            elif named or stat.S_ISREG(status.st_mode):  # `-f <(generate)` names a pipe on purpose.
                self.add_file(path, status.st_size)
            else:
                self.report(path, f"this is not a regular file: remove it, or list it in {IGNORE_FILE}")
        except OSError as error:
            self.report(error.filename or path, f"cannot be read: {error.strerror}")

    def add_folder(self, folder: str, ignores: list[Verdict], *, named: bool) -> None:
        with os.scandir(folder) as listing:
            entries = {entry.name: entry for entry in listing}
        if not named and any(mark in entries for mark in _ENVIRONMENT_MARKS):
            return
        if IGNORE_FILE in entries:
            ignores = [_ignore_file(folder), *ignores]
        # Links come last, so that a file which is also linked is known by its real name.
        for entry in sorted(entries.values(), key=lambda entry: (entry.is_symlink(), entry.name)):
            if _is_wanted(entry, ignores):
                self.add(entry.path, ignores)

    def add_file(self, path: str, size: int) -> None:
        with open(path, "rb") as file:
            content = file.read(min(size, MAX_BYTES) + 1)
            if len(content) > size:  # A pipe, or a file that is growing.
                content += file.read(MAX_BYTES)
        if len(content) > MAX_BYTES:
            self.report(path, TOO_LARGE)
            return
        document = Document(self.record(Path(path)), content)
        self.documents.append(document)
        for line, pattern in _includes(document):
            self.add_included(Problem(document.file, line, pattern), os.path.dirname(path))

    def add_included(self, place: Problem, folder: str) -> None:
        pattern = os.path.expanduser(place.message)
        literal = os.path.normpath(os.path.join(folder, pattern))
        if os.path.lexists(literal):
            self.add(literal, [], named=os.path.isdir(literal))
        elif matches := list(self.matches(folder, pattern)):
            for match in matches:
                self.add(match, [])
        else:
            self.problems.append(place._replace(message=f"include: nothing matches '{place.message}'"))

    def matches(self, folder: str, pattern: str) -> Iterator[str]:
        import glob

        found = sorted(glob.iglob(pattern, root_dir=folder, recursive=True))
        paths = (os.path.normpath(os.path.join(folder, match)) for match in found)
        return (path for path in paths if path.lower().endswith(SUFFIXES) or os.path.isdir(path))


def _is_wanted(entry: os.DirEntry[str], ignores: list[Verdict]) -> bool:
    if entry.name.startswith(".") or entry.name in _TOOL_FOLDERS:
        return False
    is_folder = os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()
    if not is_folder and not entry.name.lower().endswith(SUFFIXES):
        return False
    verdicts = (ignore(entry.path + "/" * is_folder) for ignore in ignores)
    return not next((verdict for verdict in verdicts if verdict is not None), False)


def _ignore_file(folder: str) -> Verdict:
    from pathspec import GitIgnoreSpec

    path = os.path.join(folder, IGNORE_FILE)
    try:
        patterns = GitIgnoreSpec.from_lines(Path(path).read_text(encoding="utf-8-sig").splitlines())
    except ValueError as error:
        raise OSError(0, f"it must hold gitignore patterns in UTF-8 ({error})", path) from error
    return lambda candidate: patterns.check_file(candidate.removeprefix(os.path.join(folder, ""))).include


def _includes(document: Document) -> Iterator[tuple[int, str]]:
    """The patterns under a top-level `include`. Mistakes in the file are the reader's to report."""
    # Without its zero bytes, UTF-16 spells the key as UTF-8 does.
    if not re.search(_INCLUDE_KEY, document.content.replace(b"\0", b"")):
        return
    from piply.manifest import syntax

    for root in syntax.parse(document)[0]:
        if isinstance(root.value, dict) and "kind" not in root.value:
            written = root.value.get("include")
            patterns = written if isinstance(written, list) else [written]
            line = root.lines.get(id(root.value), {}).get("include", root.line)
            yield from ((line, str(pattern)) for pattern in patterns if pattern and isinstance(pattern, str))
