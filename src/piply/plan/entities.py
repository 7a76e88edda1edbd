"""The instances that `entities` make of a task: their keys, values and number."""

import re
from collections.abc import Mapping
from math import prod
from typing import Any, NamedTuple

from piply.manifest.resource import Spec
from piply.manifest.text import composed

Entries = list[str] | dict[str, Spec]
"""One entity's values, or its keys with the variables of each."""

Dimensions = Mapping[str, Entries]

# Spaces, controls and ASCII punctuation but `-` and `_`. Letters of every script stay,
# so that 東京 and 大阪 get different ids.
_NOT_IN_AN_ID = re.compile(r"[\s\x00-,./:-@\[-^`{-\x9f]+")


class Entry(NamedTuple):
    key: str
    """Its part of an instance's id."""
    value: str
    data: dict[str, str]
    priority: int


def dimensions(pipeline: Dimensions, task: Spec) -> Dimensions:
    """The entities that a task is repeated over."""
    own = task.get("entities", True)
    if own is True:
        return pipeline
    if not own:
        return {}
    if isinstance(own, list):
        return {name: entries for name, entries in pipeline.items() if name in own}
    return {**pipeline, **own}


def count(dimensions: Dimensions) -> int:
    return prod(map(len, dimensions.values()))


def slug(text: str) -> str:
    return _NOT_IN_AN_ID.sub("-", composed(text)).strip("-") or "item"


def entries_of(name: str, entries: Entries) -> list[Entry]:
    if isinstance(entries, list):
        return [Entry(slug(value), value, {name: value, f"{name}_value": value}, 0) for value in entries]
    return [_entry(name, key, fields) for key, fields in entries.items()]


def names_given(dimensions: Dimensions) -> set[str]:
    """The placeholders that every instance has a value for."""
    names = {"entity_key"} if dimensions else set()
    for name, entries in dimensions.items():
        names |= {name, f"{name}_value"}
        if isinstance(entries, dict) and entries:
            names |= set.intersection(*map(set, entries.values()))
    return names


def _entry(name: str, key: str, fields: dict[str, Any]) -> Entry:
    value = next((fields[field] for field in (name, "value", "name", "id") if fields.get(field)), key)
    data = {name: value, f"{name}_value": value} | {field: str(text) for field, text in fields.items()}
    return Entry(slug(key), value, data, fields.get("priority", 0))
