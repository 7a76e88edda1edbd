"""A diff in words, as signed lines. What many pipelines share is said once."""

import json
import re
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import unified_diff
from typing import Any, NamedTuple

from piply.errors import some_of
from piply.plan.diff import Effect, Field

_WIDTH = 100
_LONGEST_LIST = 20
_SIGNS = {"created": "+", "configured": "~", "pruned": "-"}


class Line(NamedTuple):
    sign: str
    text: str
    is_heading: bool = False


Remark = tuple[Line, ...]
"""The lines that tell of one change."""


def summary(effects: Sequence[Effect]) -> str:
    counts = Counter(effect["action"] for effect in effects)
    return ", ".join(f"{counts[action]:,} {action}" for action in _SIGNS if counts[action]) or "No changes"


def tell(effects: Sequence[Effect]) -> Iterator[Line]:
    for members, remarks in _sections(effects):
        yield from _heading(members)
        yield from (line for remark in remarks for line in remark)
        yield Line(" ", "")


def _sections(effects: Sequence[Effect]) -> list[tuple[list[Effect], list[Remark]]]:
    """Each remark once, under all the resources that it is true of."""
    told = [list(dict.fromkeys(_remarks(effect))) for effect in effects]
    inherited = {
        (cause, remark)
        for effect, remarks in zip(effects, told, strict=True)
        for cause in (*effect["through"], f"template/{effect['template']}")
        for remark in remarks
    }
    members: dict[tuple[object, Remark], list[int]] = {}
    for index, effect in enumerate(effects):
        own = [remark for remark in told[index] if (effect["resource"], remark) not in inherited]
        for remark in own or [()]:
            members.setdefault((_cohort(effect), remark), []).append(index)
    sections: dict[tuple[int, ...], list[Remark]] = {}
    for (_, remark), indexes in members.items():
        sections.setdefault(tuple(indexes), []).append(remark)
    ordered = sorted(sections, key=lambda indexes: (indexes[0], -len(indexes)))
    return [([effects[index] for index in indexes], sections[indexes]) for indexes in ordered]


def _cohort(effect: Effect) -> object:
    """Resources share a section only if they change alike for a common reason."""
    kind, action = effect["resource"].partition("/")[0], effect["action"]
    if kind == "pipeline" and (action == "configured" or effect["template"]):
        return action, effect["template"] if action != "configured" else None
    return effect["resource"]


def _heading(members: list[Effect]) -> Iterator[Line]:
    first, action = members[0], members[0]["action"]
    causes = [cause for cause in first["through"] if all(cause in each["through"] for each in members)]
    through = (
        f", through {_listed([cause.replace('variable/', 'variable ') for cause in causes])}"
        if causes
        else ""
    )
    subject = first["resource"] if len(members) == 1 else f"{len(members):,} pipelines"
    yield Line(_SIGNS[action], f"{subject} {action}{through}", is_heading=True)
    if len(members) > 1:
        names = ", ".join(effect["resource"].partition("/")[2] for effect in members)
        wrapped = textwrap.wrap(names, _WIDTH, break_long_words=False, break_on_hyphens=False)
        yield from (Line(" ", text) for text in wrapped)


def _remarks(effect: Effect) -> Iterator[Remark]:
    yield from map(_field, effect["fields"])
    for name, tasks in effect["variable_uses"].items():
        yield (Line(" ", f"{{{name}}} is used by {_listed(tasks)}"),)
    for sign, word, tasks, edges in (
        ("+", "added", effect["tasks_added"], effect["edges_added"]),
        ("-", "removed", effect["tasks_removed"], effect["edges_removed"]),
    ):
        if tasks:
            yield (Line(sign, f"tasks {word}: {_listed(tasks)}"),)
        if edges:
            yield (Line(sign, f"edges {word}: {_listed([' -> '.join(edge) for edge in edges])}"),)
    for label, shift in (("start order", effect["start_order"]), ("next runs", effect["next_runs"])):
        if shift:
            before, after = (
                Line("-", f"{label}: {_listed(shift['before'])}"),
                Line("+", f"{label}: {_listed(shift['after'])}"),
            )
            yield {"created": (after,), "pruned": (before,)}.get(effect["action"], (before, after))
    yield from ((Line("!", warning),) for warning in _warnings(effect))


def _warnings(effect: Effect) -> Iterator[str]:
    if paused := effect["paused"]:
        yield "paused by its manifest" if paused["after"] else "no longer paused by its manifest"
    for sensor in effect["sensors_reset"]:
        yield f"sensor '{sensor}' would reset: it forgets its cursor and takes a new baseline"
    yield from effect["notes"]


def _field(field: Field) -> Remark:
    path, before, after = field["path"], field["before"], field["after"]
    if repr(before) == repr(after):
        return (Line("~", f"{path}: {_value(after)} (the hidden part changes)"),)
    sides = [(sign, value) for sign, value in (("-", before), ("+", after)) if value is not None]
    if all(isinstance(value, str) for _, value in sides) and any("\n" in value.strip() for _, value in sides):
        hunks = list(unified_diff((before or "").splitlines(), (after or "").splitlines(), n=2, lineterm=""))
        if hunks:
            lines = (
                Line(" ", "  ...") if text[0] == "@" else Line(text[0], f"  {text[1:]}") for text in hunks[3:]
            )
            return (Line("~" if len(sides) == 2 else sides[0][0], f"{path}:"), *lines)
    return tuple(Line(sign, f"{path}: {_value(value)}") for sign, value in sides)


def _value(value: Any) -> str:
    """Text goes bare, unless that would hide something or pass it off as a number."""
    is_bare = (
        isinstance(value, str)
        and value.isprintable()
        and not re.fullmatch(r" .*|.* |[-\d.]*|true|false", value)
    )
    return value if is_bare else json.dumps(value, ensure_ascii=False)


def _listed(items: Sequence[str]) -> str:
    return some_of(items, _LONGEST_LIST) or "none"
