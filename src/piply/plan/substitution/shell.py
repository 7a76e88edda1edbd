"""Fills a shell script. Data travels in variables, whose values a shell never reads as syntax."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from piply.errors import InputError
from piply.plan.substitution.shell_places import Place, delimiter_lines, places
from piply.plan.substitution.template import (
    HOLE,
    Lookup,
    Placeholder,
    Template,
    as_bytes,
    as_text,
)

KNOWN_SHELLS = ("sh", "dash", "bash", "zsh")
MAX_ARGUMENT = 128 * 1024 - 1
"""Linux's limit, in bytes, for one argument or one environment variable."""
_CHUNK = 32_000
_INERT = re.compile(r"[\w./:+-]+")
"""Text that can neither end a quotation nor start an expansion, such as a date, a number or a path."""
_INERT_IN_WORDS = "letters, digits and _ . / : + -"

_QUOTES = {
    Place.ALONE: ('"', '"'),
    Place.BARE: ('"', '"'),
    Place.DOUBLE: ("", ""),
    Place.SINGLE: ("'\"", "\"'"),
}
_NEVER = {
    Place.ESCAPED: "follows a backslash. Remove it or double it; {!name} writes the braces themselves.",
    Place.AFTER_DOLLAR: "follows a $, so the shell would expand its value. Write \\$ for a dollar sign.",
    Place.DELIMITER: "is in the delimiter of a here-document. Use a fixed word, such as EOF.",
}
_USE_ENV = "Put it in the task's `env`, and read that variable in the command."
_PASTED = {
    Place.ARITHMETIC: (re.compile(r"-?[0-9]+"), "where the shell computes", "a whole number"),
    Place.LITERAL: (_INERT, "in a quoted here-document", _INERT_IN_WORDS),
    Place.AMBIGUOUS: (_INERT, "where shells differ about quotes", _INERT_IN_WORDS),
}
_OPEN_EXPANSION = re.compile(r"(?:\$\w*|(?<!\\)\\)\Z")


def render(
    template: Template, shell: str, lookup: Lookup, defines: Callable[[str], bool]
) -> tuple[str, dict[str, str]]:
    """The script, and the variables that it needs."""
    script = _Script(template, shell)
    for index, (hole, place) in enumerate(zip(template.holes, places(template.text), strict=True)):
        if is_left_alone(hole, place, defines(hole.name)):
            script.fillings.append(hole.written)
        elif problem := misplaced(hole, place):
            raise InputError(problem)
        else:
            script.add(index, place, lookup(hole))
    script.check_documents()
    return template.fill(script.fillings), script.variables


def is_left_alone(hole: Placeholder, place: Place, defined: bool) -> bool:
    if place is Place.COMMENT or hole.kind == "escape":
        return True
    if hole.kind == "dollar":
        return not defined or place is Place.ESCAPED
    is_quoted = place in (Place.SINGLE, Place.LITERAL)
    return hole.kind == "name" and is_quoted and not defined and not hole.name.startswith("outputs.")


def misplaced(hole: Placeholder, place: Place) -> str | None:
    """Why no value at all can go here."""
    if place in _NEVER:
        return f"{hole.written} {_NEVER[place]}"
    if hole.kind == "secret" and place in _PASTED:
        return f"{hole.written} is {_PASTED[place][1]}, so it would be on a command line. {_USE_ENV}"
    return None


@lru_cache(maxsize=64)
def _is_known(shell: str) -> bool:
    return any(word.rpartition("/")[2] in KNOWN_SHELLS for word in shell.split()[:2])


class _Script:
    def __init__(self, template: Template, shell: str) -> None:
        self.template = template
        self.shell = shell
        self.fillings: list[str] = []
        self.variables: dict[str, str] = {}
        self._references: dict[str, str] = {}
        self._literals = template.text.split(HOLE)

    def add(self, index: int, place: Place, value: Any) -> None:
        hole = self.template.holes[index]
        words = value if isinstance(value, tuple) and place is Place.ALONE else (as_text(value),)
        if place in _QUOTES and _is_known(self.shell):
            opening, closing = _QUOTES[place]
            filled = [opening + self._refer(word, hole) + closing for word in words]
        else:
            filled = [self._paste(word, index, place) for word in words]
        self.fillings.append(" ".join(filled))

    def check_documents(self) -> None:
        """A pasted value must not spell the line that ends its here-document."""
        found = places(self.template.text)
        if Place.LITERAL not in found:
            return
        holes = zip(self.fillings, found, strict=True)
        pasted = self.template.fill(text if place is Place.LITERAL else HOLE for text, place in holes)
        if delimiter_lines(pasted) != delimiter_lines(self.template.text):
            raise InputError(f"A value spells the delimiter of the here-document that it is in. {_USE_ENV}")

    def _refer(self, value: str, hole: Placeholder) -> str:
        if value not in self._references:
            if b"\0" in as_bytes(value, hole):
                raise InputError(f"{hole.written} holds a NUL byte, which no command can take. Use a file.")
            # In pieces, so that a long value still reaches a built-in such as printf.
            chunks = [value[start : start + _CHUNK] for start in range(0, len(value) or 1, _CHUNK)]
            self._references[value] = "".join(map(self._store, chunks))
        return self._references[value]

    def _store(self, chunk: str) -> str:
        name = f"PIPLY_{len(self.variables) + 1}"
        self.variables[name] = chunk
        return f"${{{name}}}"

    def _paste(self, value: str, index: int, place: Place) -> str:
        """Where a variable cannot go, a value that means nothing to a shell is written out."""
        hole = self.template.holes[index]
        foreign = f"in a command for {self.shell}, whose quoting piply does not know"
        allowed, where, what = _PASTED.get(place, (_INERT, foreign, _INERT_IN_WORDS))
        if hole.kind == "secret" or (hole.kind == "environment" and place is not Place.ARITHMETIC):
            raise InputError(f"{hole.written} is {where}, so it would be on a command line. {_USE_ENV}")
        if not allowed.fullmatch(value) and (value or place is not Place.LITERAL):
            raise InputError(f"{hole.written} is {where}, so its value can only be {what}. {_USE_ENV}")
        if place is not Place.LITERAL and _OPEN_EXPANSION.search(self._literals[index]):
            raise InputError(f"{hole.written} would become part of the $name or \\ before it. {_USE_ENV}")
        return value
