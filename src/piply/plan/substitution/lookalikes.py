"""Finds a curly quote or a no-break space that stands where a shell or a database expects a plain one."""

import re

from piply.manifest.text import CURLY_QUOTE, ODD_SPACE
from piply.plan.substitution.template import HOLE

# After a letter, a curly quote is an apostrophe.
_SUSPECT = rf"{ODD_SPACE}|(?<!\w){CURLY_QUOTE}"


def in_command(text: str) -> re.Match[str] | None:
    if text.isascii() or HOLE in text:
        return None
    from piply.plan.substitution.shell_places import Place, places

    found = zip(re.finditer(_SUSPECT, text), places(re.sub(_SUSPECT, HOLE, text)), strict=True)
    return next((suspect for suspect, place in found if place in (Place.ALONE, Place.BARE)), None)


def in_sql(text: str) -> re.Match[str] | None:
    """Only what no dialect takes for part of a string or a comment."""
    if text.isascii():
        return None
    unquoted = _unquoted(text, "") & _unquoted(text, "mysql")
    return next((suspect for suspect in re.finditer(_SUSPECT, text) if suspect.start() in unquoted), None)


def _unquoted(text: str, dialect: str) -> set[int]:
    from piply.plan.substitution.sql_tokens import tokens

    indexes: set[int] = set()
    start = 0
    for token in tokens(text, dialect):
        if token.kind in ("space", "mark") and not token.text.isascii():
            indexes.update(range(start, start + len(token.text)))
        start += len(token.text)
    return indexes
