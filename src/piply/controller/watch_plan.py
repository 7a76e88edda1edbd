"""Which folders to watch, so that every way of changing a manifest is heard and little else is."""

import os
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from piply.manifest.walk import ENVIRONMENT_MARKS

MOST_WATCHES = 32
"""Each costs a thread."""


class Watch(NamedTuple):
    folder: str
    recursive: bool
    inode: int


class WatchPlan(NamedTuple):
    """All its paths are free of links, except in their last part."""

    watches: frozenset[Watch]
    homes: frozenset[str]
    """Folders watched without their subfolders, where a new manifest or subfolder may appear."""
    landmarks: frozenset[str]
    """The manifests, and every folder and link on the way to one."""


def plan(roots: Collection[str], found: Iterable[str]) -> WatchPlan:
    """`roots` were named by the user. `found` are their manifests, and the folders that those include."""
    landmarks: set[str] = set()
    links: set[str] = set()
    real_folders: dict[str, str] = {}

    def follow(path: str, hops: int = 0) -> str:
        parent, name = os.path.split(path)
        if parent == path:
            return path
        if parent not in real_folders:
            real_folders[parent] = follow(parent, hops)
        place = os.path.normpath(os.path.join(real_folders[parent], name))
        landmarks.add(place)
        target = _link_target(place)
        if target is None or hops > 20:
            return place
        links.add(place)
        return follow(os.path.join(real_folders[parent], target), hops + 1)

    real_roots = set(map(follow, roots))
    real_found = set(map(follow, found))
    trees = set(filter(os.path.isdir, real_roots | real_found))
    homes = {os.path.dirname(root) for root in real_roots - trees if os.path.exists(root)}
    for folder in sorted({os.path.dirname(path) for path in real_found - trees} - homes):
        if not _within(folder, trees):
            _cover(folder, trees, homes)
    split = dict(part for tree in trees for part in _split(tree))
    if len(split) > MOST_WATCHES:
        split = dict.fromkeys(trees, True)
    homes |= {folder for folder, recursive in split.items() if not recursive}
    # A root or a link that is replaced tells only its parent.
    flat = homes | {_nearest_folder(os.path.dirname(path)) for path in real_roots | links}
    deep = {folder for folder, recursive in split.items() if recursive}
    folders = [*((folder, True) for folder in deep), *((f, False) for f in flat if not _within(f, deep))]
    watches = frozenset(Watch(folder, recursive, os.stat(folder).st_ino) for folder, recursive in folders)
    return WatchPlan(watches, frozenset(homes), frozenset(landmarks))


def _cover(folder: str, trees: set[str], homes: set[str]) -> None:
    """Take in an included or linked file's folder; beside a workspace file, with its subfolders."""
    top = folder
    while (parent := os.path.dirname(top)) != top and parent not in homes:
        top = parent
    if parent in homes and top != parent:
        trees.add(top)
    else:
        homes.add(folder)


def _split(tree: str) -> Iterator[tuple[str, bool]]:
    """One recursive watch, unless that would take in the state folder, `.git` or a virtual environment."""
    with os.scandir(tree) as listing:
        children = [entry.path for entry in listing if entry.is_dir(follow_symlinks=False)]
    wanted = [child for child in children if not _is_foreign(child)]
    yield tree, len(wanted) == len(children)
    if len(wanted) < len(children):
        yield from ((child, True) for child in wanted)


def _is_foreign(folder: str) -> bool:
    name = os.path.basename(folder)
    marks = (*ENVIRONMENT_MARKS, "state.db")
    return name[0] == "." or name == "node_modules" or any(os.path.exists(f"{folder}/{m}") for m in marks)


def _within(path: str, folders: Collection[str]) -> bool:
    return any(f"{path}/".startswith(os.path.join(folder, "")) for folder in folders)


def _nearest_folder(path: str) -> str:
    while not os.path.isdir(path):
        path = os.path.dirname(path)
    return path


def _link_target(path: str) -> str | None:
    try:
        return os.readlink(path)
    except OSError:
        return None
