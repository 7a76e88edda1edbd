"""The placeholder syntax: text becomes a template whose holes each language fills in its own way."""

import json
import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from piply.errors import InputError
from piply.manifest.text import composed

HOLE = "\0"
"""Stands for a placeholder in a template's text. No language here can hold this character itself."""
MAX_SIZE = 1 << 20
REMEMBERED = 1 << 15
"""Several checks read each text of a pipeline in turn, so a smaller cache would never hit."""

# Wider than \w, which lacks the accents and vowel signs of many scripts.
_LETTER = r"[^\x00-/:-@\[-^`{-\xa0]"
NAME = rf"[^\W\d]{_LETTER}*"
# What only looks like a placeholder: curl's `%{http_code}`, and `\p{Lu}` in a regular expression.
_CURL = (
    "(?:http|response|exit)_?code|http_version|content_type|errormsg|(?:url|filename)_effective|redirect_url"
    "|remote_ip|num_(?:redirects|connects)|(?:size|speed)_(?:down|up)load"
    "|time_(?:total|namelookup|(?:app)?connect|(?:pre|start)transfer|redirect)"
)
_TOKEN = re.compile(
    rf"""(?P<doubled>\{{\{{![ ]*[\w.-]+[ ]*\}}\}})
    | \{{\{{[^{{}}]*\}}\}}
    | %\{{(?:{_CURL})\}} | \\[pP]\{{[A-Z][a-z]*\}}
    | \$\{{secret[:.](?P<secret>[^\s{{}}]+)\}}
    | \$\{{(?P<dollar>{NAME})\}}
    | (?P<escape>\$?\{{!(?:secret:)?(?:[.@+/-]|{_LETTER})+\}})
    | \{{(?P<name>outputs\.(?:[.@+-]|{_LETTER})+|{NAME})\}}""",
    re.VERBOSE,
)


class Placeholder(NamedTuple):
    kind: Literal["name", "dollar", "environment", "secret", "escape"]
    """`dollar` is `${NAME}`. Inside a variable it is `environment`, and no longer the shell's to expand.
    `escape` is `${!NAME}`, which writes `${NAME}` everywhere but in a command."""
    name: str
    written: str


class Template(NamedTuple):
    text: str
    holes: tuple[Placeholder, ...] = ()

    def fill(self, fillings: Iterable[str]) -> str:
        return interleave(self.text, fillings)


Lookup = Callable[[Placeholder], Any]
"""Gives a hole's data: text, a tuple of words, or an output's JSON value."""


def is_plain(text: str) -> bool:
    return "{" not in text and HOLE not in text


@lru_cache(maxsize=REMEMBERED)
def parse(text: str) -> Template:
    if HOLE in text:
        raise InputError("The text holds a NUL character. Remove it.")
    holes = []

    def take(match: re.Match[str]) -> str:
        kind: Any = match.lastgroup
        if kind is None:
            return match[0]
        if kind in ("escape", "doubled") and match[0][0] == "{":
            return match[0].replace("!", "", 1)
        name = match[kind]
        if kind in ("name", "dollar") and not name.isascii():
            if not (name.isidentifier() or name.startswith("outputs.")):
                return match[0]
            name = composed(name)
        holes.append(Placeholder(kind, name, match[0]))
        return HOLE

    return Template(_TOKEN.sub(take, text), tuple(holes))


def escape(text: str) -> str:
    """Text in which nothing is a placeholder."""

    def spell(match: re.Match[str]) -> str:
        return match[0].replace("{", "{!", 1) if match.lastgroup in ("name", "dollar", "secret") else match[0]

    return _TOKEN.sub(spell, text)


def interleave(text: str, fillings: Iterable[str]) -> str:
    """Replace each hole of `text` with the next filling, and take no more than that."""
    first, *rest = text.split(HOLE)
    return first + "".join([filling + after for after, filling in zip(rest, fillings, strict=False)])


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, tuple):
        return " ".join(value)
    return json.dumps(value, ensure_ascii=False)


def as_bytes(text: str, hole: Placeholder) -> bytes:
    """The bytes that a value stands for; a file name need not be UTF-8."""
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        raise InputError(
            f"{hole.written} holds half of a UTF-16 surrogate pair, which is not text."
        ) from None


def too_large(what: str) -> InputError:
    return InputError(f"{what} resolves to more than the limit of 1 MB. Pass large data in a file.")
