"""Fills a URL. Data may be the URL or its base; anywhere later it cannot change the structure."""

import re
from collections.abc import Iterator
from urllib.parse import quote

from piply.errors import InputError
from piply.plan.substitution.template import (
    HOLE,
    Lookup,
    Placeholder,
    Template,
    as_bytes,
    as_text,
    interleave,
)

Data = Iterator[tuple[Placeholder, str]]

_PARTS = re.compile(r"((?:[^/?#\0]*//)?(?:[^/?#]*@)?)([^/?#]*)([^?#]*)(.*)", re.DOTALL)
_HOST = re.compile(r"(?:[\w.-]+|\[[0-9A-Fa-f:.]+\])(?::[0-9]+)?")
_LABELS = re.compile(r"[\w.-]*")
_LABEL = re.compile(r"[\w-]*")
_NOTHING = re.compile("")
_PORT = re.compile(r"[0-9]+")
_FILE_DATABASE = re.compile(r"(?:sqlite|duckdb)(?:\+\w+)?:")


def render(template: Template, lookup: Lookup) -> str:
    values = [(hole, as_text(lookup(hole))) for hole in template.holes]
    for hole, value in values:
        as_bytes(value, hole)
    count = _base_length(template)
    base = "".join(value for _, value in values[:count])
    if HOLE in base:
        raise InputError(f"{values[0][0].written} holds a NUL byte, so it is not a URL.")
    text, data = base + template.text[count:], iter(values[count:])
    if _FILE_DATABASE.match(text):
        return interleave(text, (_file_name(*datum) for datum in data))
    parts = _PARTS.fullmatch(text)
    assert parts, "every part is optional"
    start, host, path, query = parts.groups()
    return "".join(
        [
            _escape(start, data),
            interleave(host, _host_parts(host, data)),
            "/".join([_segment(segment, data) for segment in path.split("/")]),
            _escape(query, data),
        ]
    )


def _base_length(template: Template) -> int:
    """The first placeholder, and what the machine's settings add straight after it: `${URL}${PREFIX}`."""
    leading = len(template.text) - len(template.text.lstrip(HOLE))
    return next((at for at in range(1, leading) if not _is_setting(template.holes[at])), leading)


def _is_setting(hole: Placeholder) -> bool:
    return hole.kind in ("secret", "environment")


def _escape(text: str, data: Data) -> str:
    return interleave(text, (quote(as_bytes(value, hole), safe="") for hole, value in data))


def _segment(text: str, data: Data) -> str:
    taken = [next(data) for _ in range(text.count(HOLE))]
    segment = _escape(text, iter(taken))
    if taken and segment in ("", ".", ".."):
        raise InputError(
            f"{taken[0][0].written} is empty, '.' or '..', which would change the URL's path. "
            "Send such a value in the query or the body."
        )
    return segment


def _host_parts(host: str, data: Data) -> Iterator[str]:
    for at in (match.start() for match in re.finditer(HOLE, host)):
        hole, value = next(data)
        if not _is_setting(hole) and not _allowed_in_host(host[:at], host[at + 1 :]).fullmatch(value):
            raise InputError(
                f"{hole.written} is in the URL's host, and its value is not a plain part of a host name. "
                "If it is meant for the path, write a / before it."
            )
        yield value


def _allowed_in_host(before: str, after: str) -> re.Pattern[str]:
    if before.endswith(":"):
        return _PORT
    if not before:
        return _HOST if after[:1] in ("", ":") else _LABELS
    if before.endswith((".", "-")):
        return _LABELS
    # In `https://example.com{path}`, any value at all would name another host.
    is_complete = not after and any(mark in before for mark in (".", ":", HOLE))
    return _NOTHING if is_complete else _LABEL


def _file_name(hole: Placeholder, value: str) -> str:
    """Such a URL holds a file's path as it is, so there is no escape to use."""
    if "?" in value or (not _is_setting(hole) and ".." in value.split("/")):
        raise InputError(f"{hole.written} holds '?' or '..', which would change the database that is opened.")
    return value
