"""Lists the manifest files in a folder, or under a glob."""

import errno
import os
import stat
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from piply.errors import InputError
from piply.manifest.text import composed, decode

IGNORE_FILE = ".piplyignore"
SUFFIXES = (".yaml", ".yml")

_TOOL_FOLDERS = ("node_modules", "__pycache__")
ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")

Ignore = Callable[[str], bool | None]
"""What one rule says of a path: leave it out, take it back, or nothing. A folder's path ends with a slash."""


def manifest_paths(root: str, on_error: Callable[[OSError], None], glob: Sequence[str] = ()) -> Iterator[str]:
    """In a fixed order. `glob` is the parts of a pattern beneath the root."""
    walked: set[str] = set()
    beneath = os.path.join(root, "")

    def outside_glob(path: str) -> bool | None:
        return None if _matches(path.removeprefix(beneath).split("/"), glob) else True

    def walk(folder: str, real: str, ignores: list[Ignore]) -> Iterator[str]:
        walked.add(real)
        try:
            with os.scandir(folder) as listing:
                entries = {entry.name: entry for entry in listing}
            if IGNORE_FILE in entries:
                ignores = [_ignore_file(folder), *ignores]
        except OSError as error:
            on_error(error)
            return
        if folder != root and any(mark in entries for mark in ENVIRONMENT_MARKS):
            return
        # Links come last, so that what is also linked is known by its real name.
        for entry in sorted(entries.values(), key=lambda entry: (entry.is_symlink(), entry.name)):
            is_folder = _is_folder(entry)
            if not _is_wanted(entry, is_folder, [outside_glob, *ignores] if glob else ignores):
                continue
            if not is_folder:
                yield entry.path
            elif (target := os.path.realpath(entry)) not in walked and not Path(real).is_relative_to(target):
                yield from walk(entry.path, target, ignores)

    try:
        inherited = _ignores_above(Path(root))
    except OSError as error:
        on_error(error)
        return iter(())
    return walk(root, os.path.realpath(root), inherited)


def _ignores_above(folder: Path) -> list[Ignore]:
    """The rules that a walk from above would bring. A folder that it would leave out stands alone."""
    parent = folder.parent
    is_top = parent == folder or folder.name.startswith(".") or os.path.exists(folder / ".git")
    if is_top or parent.stat().st_mode & stat.S_ISVTX:  # anyone can put a file in /tmp
        return []
    ignores = _ignores_above(parent)
    if os.path.lexists(parent / IGNORE_FILE):
        ignores.insert(0, _ignore_file(str(parent)))
    return [] if _is_ignored(f"{folder}/", ignores) else ignores


def _is_folder(entry: os.DirEntry[str]) -> bool:
    if not entry.is_symlink():
        return entry.is_dir()
    try:
        entry.stat()
    except OSError as error:
        # A broken link may have led to a folder of manifests, which must not pass for deleted.
        return error.errno != errno.ELOOP and "." not in entry.name
    return entry.is_dir()


def _is_wanted(entry: os.DirEntry[str], is_folder: bool, ignores: list[Ignore]) -> bool:
    if entry.name.startswith(".") or entry.name in _TOOL_FOLDERS:
        return False
    if not is_folder and not entry.name.lower().endswith(SUFFIXES):
        return False
    return not _is_ignored(entry.path + "/" * is_folder, ignores)


def _is_ignored(path: str, ignores: list[Ignore]) -> bool:
    verdicts = (ignore(path) for ignore in ignores)
    return next((verdict for verdict in verdicts if verdict is not None), False)


def _ignore_file(folder: str) -> Ignore:
    from pathspec import GitIgnoreSpec

    path, beneath = os.path.join(folder, IGNORE_FILE), os.path.join(folder, "")
    try:
        lines = composed(decode(Path(path).read_bytes(), IGNORE_FILE)).split("\n")
        patterns = GitIgnoreSpec.from_lines(lines)
    except (ValueError, InputError) as error:
        raise OSError(errno.EINVAL, f"it must hold gitignore patterns ({error})", path) from error
    return lambda candidate: patterns.check_file(composed(candidate.removeprefix(beneath))).include


def _matches(parts: Sequence[str], glob: Sequence[str]) -> bool:
    """Whether a path is a match, lies in one, or is a folder that could hold one.

    The standard library's glob would follow a loop of links, and pass over a folder that it cannot read.
    """
    if not glob or list(parts) == [""]:
        return True
    if not parts:
        return False
    if glob[0] == "**":
        return _matches(parts, glob[1:]) or _matches(parts[1:], glob)
    return fnmatchcase(parts[0], glob[0]) and _matches(parts[1:], glob[1:])
