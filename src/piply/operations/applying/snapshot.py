"""Manifests as they were at one moment: read once, then compared, planned or applied."""

import hashlib
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from piply import __version__
from piply.errors import InputError, ManifestError, Problem
from piply.manifest import files
from piply.manifest.limits import MAX_BYTES, TOO_LARGE
from piply.manifest.resource import GIT_ROOT, Document, Resource
from piply.store.folder import StateFolder

STREAM = "-"
"""The file name of standard input and of a request's body, and their source unless one is named."""


class Commit(NamedTuple):
    id: str
    author: str
    subject: str


class Part(NamedTuple):
    """What one source declares."""

    source: str
    roots: list[str]
    """The recorded paths that it covers. A stream has none."""
    documents: list[Document]


class Snapshot:
    """Two are equal when they hold the same bytes under the same names. Each file is parsed at most once."""

    def __init__(self, parts: Sequence[Part], commit: Commit | None = None) -> None:
        self.parts = list(parts)
        self.commit = commit
        self.documents = {document.file: document for part in parts for document in part.documents}
        self._parsed: dict[str, tuple[list[Resource], list[Problem]]] = {}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Snapshot) and (self.parts, self.commit) == (other.parts, other.commit)

    @property
    def label(self) -> str:
        return ", ".join(part.source for part in self.parts)

    def digest(self, file: str) -> str:
        # Another version of piply may read the same bytes differently.
        return hashlib.sha256(__version__.encode() + self.documents[file].content).hexdigest()

    def parse(self, file: str) -> tuple[list[Resource], list[Problem]]:
        if file not in self._parsed:
            from piply.manifest import reader

            self._parsed[file] = reader.read(self.documents[file])
        return self._parsed[file]


def read_paths(
    folder: StateFolder,
    paths: Iterable[str | Path],
    *,
    single_file: bool = False,
    stdin: bytes = b"",
    memory: files.Memory | None = None,
) -> Snapshot:
    """Files and folders, with what they include. `-` stands for `stdin`."""
    parts: dict[str, Part] = {}
    problems: list[Problem] = []
    for path in paths:
        try:
            part = (
                _stream(stdin, STREAM)
                if path == STREAM
                else read_part(Path(path), folder.record, single_file, memory)
            )
            parts.setdefault(part.source, part)
        except ManifestError as error:
            problems += error.problems
    if problems:
        raise ManifestError(problems)
    return Snapshot(list(parts.values()))


def read_text(content: bytes, source: str | None = None) -> Snapshot:
    """A request's body. Only a named source prunes."""
    return Snapshot([_stream(content, f"http:{source}" if source else STREAM)])


def read_checkout(folder: StateFolder, source: str, commit: Commit, path: str = ".") -> Snapshot:
    """A path in the checkout of a commit. It replaces all that earlier came from git."""
    checkout = folder.locate(GIT_ROOT, commit.id)

    def record(found: str) -> str:
        file = Path(found)
        if not file.is_relative_to(checkout):
            raise InputError(f"{file} is outside the repository, so it cannot be part of a commit.")
        return str(GIT_ROOT / file.relative_to(checkout))

    return Snapshot([Part(source, [GIT_ROOT], files.collect(checkout / path, record))], commit)


def read_part(
    path: Path, record: Callable[[str], str], single_file: bool = False, memory: files.Memory | None = None
) -> Part:
    source = record(str(path))
    included: list[str] = []
    documents = files.collect(path, record, single_file=single_file, included=included, memory=memory)
    inside = "" if source == "." else f"{source}/"
    elsewhere = (root for root in included if root.startswith("/") or not root.startswith(inside))
    return Part(source, list(dict.fromkeys([source, *elsewhere])), documents)


def work_tree_around(path: Path | str) -> Path | None:
    """The nearest folder at or above a path that holds a `.git`."""
    real = Path(os.path.realpath(path))
    return next((folder for folder in (real, *real.parents) if os.path.exists(folder / ".git")), None)


def _stream(content: bytes, source: str) -> Part:
    if len(content) > MAX_BYTES:
        raise ManifestError([Problem(STREAM, None, TOO_LARGE)])
    document = Document(STREAM, content)
    for line, _ in files.includes(document):
        raise ManifestError([Problem(STREAM, line, "`include` works only in a file: pass the file with -f")])
    return Part(source, [], [document])
