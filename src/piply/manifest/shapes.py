"""The vocabulary that the models are written in.

A shape is plain data. `validation` turns it into a pydantic-core validator, `schemas` into JSON Schema and
`explain` into help. Pydantic's own classes would cost a fresh process five times as much to import.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from piply.manifest.resource import KeyPath, Spec

Finish = Callable[[Spec, bool], Spec]
"""Spells out a valid mapping's shorthands. The flag says that it is a deployment's partial override."""


class Quoted(str):
    """Text that was written in quotes or as a block, and so can never be a number or a boolean."""

    __slots__ = ()


class MisfitError(ValueError):
    """A mistake in a key beneath the value that is being checked."""

    def __init__(self, path: KeyPath, message: str) -> None:
        super().__init__(message)
        self.path = path


class Shape:
    label: str
    """What a person should write, to finish the sentence "must be ..."."""


class Key(NamedTuple):
    shape: Shape
    description: str
    default: Any = None
    """Shown in help. The layer that uses the key applies it, so that a spec holds only what was written."""
    required: bool = False


Keys = Mapping[str, Key]


class Scalar(Shape):
    """One value, which arrives as the text that was typed. `parse` raises ValueError."""

    def __init__(self, label: str, schema: Spec, parse: Callable[[str], Any] | None = None) -> None:
        self.label, self.schema, self.parse = label, schema, parse


class Tree(Shape):
    """Data of the author's own design, which `convert` gets whole."""

    def __init__(self, label: str, convert: Callable[[Any], Any]) -> None:
        self.label, self.convert = label, convert


class ListOf(Shape):
    """A list, or a lone item."""

    def __init__(self, item: Shape) -> None:
        self.label, self.item = f"a list (each item {item.label})", item


class MapOf(Shape):
    """A mapping whose keys the author chooses. With `anchors`, those that start with `x-` are left out."""

    def __init__(
        self,
        value: Shape,
        name: Callable[[str], str] | None = None,
        *,
        anchors: bool = False,
        bare: bool = False,
        finish: Finish | None = None,
    ) -> None:
        self.label = f"a mapping (each value {value.label})"
        self.value, self.name, self.anchors, self.finish = value, name, anchors, finish
        self.bare = bare
        """Whether a name without a value stands for an empty mapping."""


class Record(Shape):
    """A mapping of known keys. `others` is the shape of any further ones, which are otherwise mistakes."""

    label = "a mapping"

    def __init__(
        self,
        keys: Keys,
        *,
        others: Shape | None = None,
        finish: Finish | None = None,
        partial: bool | None = None,
        hints: Mapping[str, str] | None = None,
    ) -> None:
        self.keys, self.others, self.finish = keys, others, finish
        self.partial = partial
        """Whether this and all beneath it is an override, with nulls and no required keys. None inherits."""
        self.hints = hints or {}
        """What to say about keys that belong elsewhere."""


class Either(Shape):
    """One of several shapes, told apart by whether a scalar, a list or a mapping was written."""

    def __init__(
        self,
        label: str,
        *,
        scalar: Shape | None = None,
        sequence: Shape | None = None,
        mapping: Shape | None = None,
    ) -> None:
        self.label = label
        forms = {str: scalar, list: sequence, dict: mapping}
        self.forms: dict[type, Shape] = {form: shape for form, shape in forms.items() if shape}


class Typed(Shape):
    """A mapping whose `tag` key picks its further keys. A type that is not listed is a plugin's."""

    label = "a mapping"

    def __init__(
        self, noun: str, tag: str, common: Keys, types: Mapping[str, Keys], finish: Finish | None = None
    ) -> None:
        self.noun, self.tag, self.common, self.types, self.finish = noun, tag, common, types, finish
        self.default: str | None = common[tag].default
        self.group = f"piply.{noun}s"
        """The entry-point group of its plugins."""

    def every_key(self) -> Keys:
        """The keys of all types together. Where types share one, the first speaks for it."""
        keys = dict(self.common)
        for own in self.types.values():
            keys |= {name: key for name, key in own.items() if name not in keys}
        return keys

    def owners(self, key: str) -> list[str]:
        return [name for name, keys in self.types.items() if key in keys]

    def foreign(self, key: str, kind: str) -> str:
        """Why a key of another type is refused."""
        owners = " or ".join(f"`{self.tag}: {owner}`" for owner in self.owners(key))
        return f"'{key}' is not a key of {self.tag} {kind}: it goes with {owners}."
