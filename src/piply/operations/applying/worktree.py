"""Asks git about the work tree that manifests are in."""

import subprocess
from pathlib import Path

from piply.errors import InputError
from piply.operations.applying.snapshot import Commit


def head(folder: Path) -> Commit | None:
    try:
        text = _git(folder, "log", "-1", "--no-show-signature", "--format=%H%x00%an%x00%s", timeout=5)
    except InputError:
        return None  # No git or no commit yet: the revision does without.
    return Commit(*text.decode(errors="replace").rstrip("\n").split("\0", 2))


def _git(folder: Path, *arguments: str, timeout: float | None = None) -> bytes:
    try:
        done = subprocess.run(
            ["git", "-C", folder, *arguments], stdin=subprocess.DEVNULL, capture_output=True, timeout=timeout
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise InputError(f"cannot run git: {error}") from error
    if done.returncode:
        raise InputError(f"git {arguments[0]} failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout
