"""Recovers what it can of a document with mistakes, so that the checks after reading report theirs too.

The result is never applied, since its mistakes still stand. It only must not cause false ones.
"""

from typing import Any

from piply.manifest.models.kinds import SECTIONS
from piply.manifest.resource import KeyPath, Spec
from piply.manifest.shapes import Shape
from piply.manifest.validation import Mistake, validate

# No later check misses these.
_DISPENSABLE = {
    *("title", "description", "tags", "labels", "annotations", "paused", "priority"),
    *("timeout", "kill_grace_period", "retry", "allow_failure", "on_upstream_failure"),
    *("max_parallel_tasks", "max_concurrent_runs", "catchup", "overlap", "interval", "settle"),
}

Edit = tuple[KeyPath, str | None]
"""A key's new name, or None to remove it."""


def salvage(shape: Shape, raw: Spec, mistakes: list[Mistake]) -> Spec | None:
    # A key's value is first checked once its name is right, which takes a second round.
    for _ in range(2):
        edits = [edit for mistake in mistakes if (edit := _remedy(mistake))]
        if len(edits) < len(mistakes):
            break
        raw = _edited(raw, edits)
        value, mistakes = validate(shape, raw)
        if not mistakes:
            return dict(value)
    return None


def _remedy(mistake: Mistake) -> Edit | None:
    path = mistake.path
    if path and mistake.meant:
        return path, mistake.meant
    for depth, part in enumerate(path):
        if part in _DISPENSABLE:
            return path[: depth + 1], None
    # The other resources of a single file can do without this one.
    return (path[:2], None) if len(path) > 1 and path[0] in SECTIONS else None


def _edited(raw: Any, edits: list[Edit]) -> Any:
    """A copy, since aliases share their values."""
    if not edits or not isinstance(raw, dict):
        return raw
    names: dict[str | int, str | None] = {}
    beneath: dict[str | int, list[Edit]] = {}
    for path, name in edits:
        if len(path) == 1:
            names[path[0]] = name
        else:
            beneath.setdefault(path[0], []).append((path[1:], name))
    return {
        name: _edited(value, beneath.get(key, []))
        for key, value in raw.items()
        if (name := names.get(key, key)) is not None
    }
