"""Which files under a folder a sensor means. As in a shell, wildcards pass over dot-files."""

import fnmatch
import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

ANY_DEPTH = "**"


class Globs:
    """Matches paths from the folder, a glob for each level. A name must also fit `pattern`."""

    def __init__(self, levels: Sequence[str], pattern: str = "*") -> None:
        self.arguments: list[Any] = [list(levels), pattern]
        """JSON that builds it again."""
        *self._folders, last = [*levels, "*"] if levels[-1] == ANY_DEPTH else levels
        self.is_deep = bool(self._folders)
        fits, also = _matcher(last), _matcher(pattern)
        self.fits_name: Callable[[str], object] = (
            fits if pattern == "*" else lambda name: fits(name) and also(name)
        )
        self._reached = lru_cache(maxsize=4096)(self._levels_reached)

    def matches(self, path: str) -> bool:
        folder, _, name = path.rpartition("/")
        return bool(self.fits_name(name)) and self.takes_files_in(folder)

    def takes_files_in(self, folder: str) -> bool:
        return len(self._folders) in self._reached(folder)

    def enters(self, folder: str) -> bool:
        return bool(self._reached(folder))

    def _levels_reached(self, folder: str) -> frozenset[int]:
        """How many of the folder globs this folder can have used up."""
        reached = set() if folder else {0}
        parent, _, name = folder.rpartition("/")
        for level in self._reached(parent) if folder else ():
            if level < len(self._folders) and _matcher(self._folders[level])(name):
                reached.add(level if self._folders[level] == ANY_DEPTH else level + 1)
        for level, glob in enumerate(self._folders):
            if glob == ANY_DEPTH and level in reached:
                reached.add(level + 1)
        return frozenset(reached)


def split(path: str) -> tuple[str, list[str]]:
    """The plain start of a path, and its levels from the first wildcard on."""
    wildcard = re.search(r"[^/]*[*?\[]", path)
    return (path[: wildcard.start()], levels_of(path[wildcard.start() :])) if wildcard else (path, [])


def levels_of(pattern: str) -> list[str]:
    return [level for level in pattern.split("/") if level not in ("", ".")] or ["*"]


@lru_cache(maxsize=1024)
def _matcher(glob: str) -> Callable[[str], object]:
    return re.compile(("" if glob.startswith(".") else r"(?!\.)") + fnmatch.translate(glob)).match
