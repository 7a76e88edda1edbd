"""Asks git about the work tree that manifests are in."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from piply.errors import InputError
from piply.manifest.walk import IGNORE_FILE, SUFFIXES
from piply.operations.applying.snapshot import Commit, Part, Snapshot, read_part
from piply.store.folder import StateFolder

_SYMLINK = b"120000"
_WANTED = tuple(name.encode() for name in (*SUFFIXES, IGNORE_FILE))


def head(folder: Path) -> Commit | None:
    try:
        text = _git(folder, "log", "-1", "--no-show-signature", "--format=%H%x00%an%x00%s", timeout=5)
    except InputError:
        return None  # No git or no commit yet: the revision does without.
    return Commit(*text.decode(errors="replace").rstrip("\n").split("\0", 2))


def read_at(folder: StateFolder, snapshot: Snapshot, ref: str) -> Snapshot:
    """The snapshot's paths as they are at a ref, under their present names."""
    if not all(part.roots for part in snapshot.parts):
        raise InputError("--against needs paths in a git repository, not standard input.")
    return Snapshot([_part_at(folder, part.source, ref) for part in snapshot.parts])


def _part_at(folder: StateFolder, source: str, ref: str) -> Part:
    path = folder.locate(source)
    real = Path(os.path.realpath(path))
    top = Path(os.fsdecode(_git(real if real.is_dir() else real.parent, "rev-parse", "--show-toplevel")[:-1]))
    with TemporaryDirectory(prefix="piply-") as scratch:
        then = _extract(top, ref, Path(scratch), real.relative_to(top))
        if not os.path.lexists(then):
            return Part(source, [source], [])
        return read_part(then, lambda file: folder.record(path / os.path.relpath(file, then)))


def _extract(top: Path, ref: str, scratch: Path, path: Path) -> Path:
    """Write a ref's manifests, leaving the repository and its index alone. Return the copy of `path`."""
    try:
        tree = _git(top, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{tree}}")
    except InputError:
        raise InputError(f"git knows no ref '{ref}' in {top}. A shallow clone has to fetch it.") from None
    index = {"GIT_INDEX_FILE": str(scratch / "index")}
    _git(top, "-c", "core.splitIndex=false", "read-tree", tree.decode().strip(), variables=index)
    entries = (entry.partition(b"\t") for entry in _git(top, "ls-files", "-sz", variables=index).split(b"\0"))
    wanted = [
        name
        for details, _, name in entries
        if details.startswith(_SYMLINK) or name.lower().endswith(_WANTED) or name == os.fsencode(path)
    ]
    copy = scratch / ".tree"  # no ignore file reaches into a dot-folder
    _git(
        top, "checkout-index", "-z", "--stdin", f"--prefix={copy}/", stdin=b"\0".join(wanted), variables=index
    )
    return copy / path


def _git(
    folder: Path,
    *arguments: str,
    stdin: bytes = b"",
    variables: Mapping[str, str] = {},
    timeout: float | None = None,
) -> bytes:
    command = ["git", "-C", str(folder), *arguments]
    try:
        done = subprocess.run(
            command, input=stdin, env={**os.environ, **variables}, capture_output=True, timeout=timeout
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise InputError(f"cannot run git: {error}") from error
    if done.returncode:
        raise InputError(f"git failed in {folder}: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout
