"""Addresses within the site."""

from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import quote, urlencode


class Section(NamedTuple):
    path: str
    name: str
    key: str
    """Pressed after `g`, it goes there."""


SECTIONS = [
    Section("/", "Overview", "o"),
    Section("/pipelines", "Pipelines", "p"),
    Section("/runs", "Runs", "r"),
    Section("/execution-matrix", "Matrix", "m"),
    Section("/logs", "Logs", "l"),
    Section("/revisions", "Revisions", "v"),
    Section("/settings", "Settings", "s"),
    Section("/wallboard", "Wallboard", "w"),
]


def url(*parts: object, **query: object) -> str:
    return altered("/" + "/".join(map(str, parts)), {}, **query)


def altered(path: str, query: Mapping[str, str], /, **changes: object) -> str:
    """An address with some of its query changed. None removes a name."""
    kept = {name: value for name, value in {**query, **changes}.items() if value not in (None, "")}
    return quote(path, errors="surrogateescape") + (f"?{urlencode(kept, errors='replace')}" if kept else "")
