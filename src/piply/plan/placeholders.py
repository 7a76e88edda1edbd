"""What can be told about placeholders before a run: the names that they use, and their mistakes."""

import re
from collections.abc import Collection, Iterator
from functools import lru_cache

from piply.errors import MOST_COMPARED, InputError, nearest
from piply.manifest.text import line_at, lookalike
from piply.plan.substitution.template import NAME, Placeholder, Template, is_plain, parse

_DOUBLED = re.compile(rf"(?<!\$)\{{\{{\s*(?:params\.)?({NAME}|outputs\.[\w.-]+)\s*\}}\}}")
_BRACED = re.compile(r"(?<!\{)\{([\d.-]*+\w[\w.-]*+)\}")
_AWK_STATEMENTS = {"print", "printf", "next", "nextfile", "exit", "getline"}


@lru_cache(maxsize=4096)
def uses(template: str, mode: str) -> tuple[tuple[str, bool], ...]:
    """Each name in `template`, sorted, and whether it is needed.

    `${NAME}`, and a name inside a shell's single quotes, are only taken when they are defined.
    """
    try:
        holes = [] if is_plain(template) else _live_holes(parse(template), mode)
    except InputError:
        return ()  # `mistakes` reports it.
    needed = {hole.name for hole, optional in holes if hole.kind == "name" and not optional}
    names = {hole.name for hole, _ in holes if hole.kind in ("name", "dollar")}
    return tuple((name, name in needed) for name in sorted(names))


def mistakes(template: str, mode: str, known: Collection[str]) -> list[str]:
    try:
        parsed = parse(template)
        found = list(_doubled(template, known)) if "{{" in template else []
        found += _misnamed(template, known)
        if not template.isascii():
            found += _lookalikes(template, mode)
        if mode == "shell":
            found += _shell_mistakes(parsed, known)
        elif mode == "json":
            from piply.plan.substitution import json_body

            found += filter(None, [json_body.misplaced(parsed)])
    except InputError as error:
        return [str(error)]
    return list(dict.fromkeys(found))


def _live_holes(template: Template, mode: str) -> list[tuple[Placeholder, bool]]:
    """Each hole that a value can go into, and whether it is left alone without one."""
    if mode == "shell":
        from piply.plan.substitution.shell import is_left_alone
        from piply.plan.substitution.shell_places import places

        return [
            (hole, is_left_alone(hole, place, defined=False))
            for hole, place in zip(template.holes, places(template.text), strict=True)
            if not is_left_alone(hole, place, defined=True)
        ]
    if mode == "sql" and template.holes:
        from piply.plan.substitution.sql import outside_comments

        return [(hole, False) for hole in outside_comments(template)]
    return [(hole, False) for hole in template.holes]


def _doubled(template: str, known: Collection[str]) -> Iterator[str]:
    for match in _DOUBLED.finditer(template):
        if match[1] in known or match[1].startswith("outputs."):
            escaped = "{{!" + match[0][2:]
            yield f"{match[0]} is not a placeholder. Write {{{match[1]}}}, or {escaped} for the text itself."


def _misnamed(template: str, known: Collection[str]) -> Iterator[str]:
    """A variable such as `batch-id` can be declared, for a function's context, but is no placeholder."""
    for name in _BRACED.findall(template):
        if name.startswith("params.") and (meant := name.removeprefix("params.")) in known:
            yield f"{{{name}}} is not a placeholder. Write {{{meant}}}, or {{!{name}}} for the text itself."
        elif name in known and not name.isidentifier():
            yield (
                f"{{{name}}} is not a placeholder, whose name holds only letters, digits and _ "
                "and starts with no digit. Rename the variable."
            )


def _lookalikes(template: str, mode: str) -> Iterator[str]:
    from piply.plan.substitution import lookalikes

    find = {"shell": lookalikes.in_command, "sql": lookalikes.in_sql}.get(mode)
    if find and (odd := find(template)):
        where = f"in its line {line_at(template, odd.start())}, " if "\n" in template.strip() else ""
        yield f"{where}{lookalike(odd[0])}."


def _shell_mistakes(template: Template, known: Collection[str]) -> Iterator[str]:
    from piply.plan.substitution.shell import is_left_alone, misplaced
    from piply.plan.substitution.shell_places import Place, places

    for hole, place in zip(template.holes, places(template.text), strict=True):
        if not is_left_alone(hole, place, hole.name in known):
            yield from filter(None, [misplaced(hole, place)])
        elif hole.kind == "name" and place is not Place.COMMENT and (meant := _near(hole.name, known)):
            yield (
                f"Nothing defines {hole.written}. Did you mean {{{meant}}}? "
                f"For the text itself, write {{!{hole.name}}}."
            )


def _near(name: str, known: Collection[str]) -> str | None:
    """Stricter than a suggestion, because here a likeness is itself the error."""
    if name in _AWK_STATEMENTS or len(known) > MOST_COMPARED:
        return None
    return nearest(name, known, 0.82)
