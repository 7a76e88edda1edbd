"""Checks raw YAML data against a shape with pydantic-core, and says what is wrong in plain words."""

from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import cache, lru_cache
from itertools import count
from typing import Any, NamedTuple

from pydantic_core import CoreSchema, ErrorDetails, SchemaValidator, ValidationError
from pydantic_core import core_schema as core

from piply.errors import did_you_mean, nearest
from piply.manifest.limits import MAX_MISTAKES
from piply.manifest.resource import KeyPath, Spec
from piply.manifest.scalars import PLUGIN_VALUE, shown
from piply.manifest.shapes import (
    Either,
    Finish,
    ListOf,
    MapOf,
    MisfitError,
    Record,
    Scalar,
    Shape,
    Tree,
    Typed,
)

_ELSEWHERE = {
    **dict.fromkeys(("after", "dependencies", "needs", "requires", "upstream"), "depends_on"),
    **dict.fromkeys(("cron", "schedule_interval"), "schedule"),
    **dict.fromkeys(("retries", "max_retries"), "retry"),
    **dict.fromkeys(("cmd", "run", "bash_command"), "command"),
    "environment": "env",
    "max_active_runs": "max_concurrent_runs",
    "steps": "tasks",
    "working_dir": "cwd",
}
"""Other tools' names for a key."""


class Mistake(NamedTuple):
    path: KeyPath
    message: str
    meant: str | None = None
    """The key that an unknown one seems to be a typo of."""


class _UnknownKeyError(ValueError):
    """Raised for the value, where the key is out of sight. It is named once the path is known."""

    def __init__(self, record: Record) -> None:
        super().__init__("an unknown key")
        self.record = record


class TooManyMistakesError(Exception):
    """Not a ValueError, so pydantic stops at it. Its text is one of the mistakes, if any is at hand."""


_mistakes_so_far: ContextVar[Iterator[int]] = ContextVar("mistakes_so_far")


def validate(shape: Shape, raw: Any) -> tuple[Any, list[Mistake]]:
    """The value in its normal form, or None and every mistake in it."""
    _mistakes_so_far.set(count(1))
    try:
        return _validator(shape, False)(raw), []
    except ValidationError as error:
        return None, list(map(_mistake, error.errors(include_url=False, include_input=False)))


def _mistake(error: ErrorDetails) -> Mistake:
    path = tuple(part for part in error["loc"] if part != "[key]")
    if error["type"] == "missing":
        return Mistake(path[:-1], f"'{path[-1]}' is missing")
    cause = error["ctx"]["error"]
    if isinstance(cause, _UnknownKeyError):
        return Mistake(path, *_unknown(cause.record, error["loc"][-1]))
    return Mistake(path + cause.path if isinstance(cause, MisfitError) else path, str(cause))


@lru_cache(maxsize=1024)
def _unknown(record: Record, key: str) -> tuple[str, str | None]:
    if key in record.hints:
        return record.hints[key], None
    like = _ELSEWHERE[key] if _ELSEWHERE.get(key) in record.keys else key
    return f"unknown key {shown(key)}.{did_you_mean(like, record.keys)}", nearest(like, record.keys)


def _counted(check: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Aliases can repeat one mistake a million times, and pydantic would keep every one."""

    def counting(raw: Any) -> Any:
        try:
            return check(raw)
        except ValueError as error:
            if next(_mistakes_so_far.get()) > MAX_MISTAKES:
                example = "" if isinstance(error, ValidationError) else f" One is: {error}"
                raise TooManyMistakesError(example) from None
            raise

    return counting


def _function(check: Callable[[Any], Any]) -> CoreSchema:
    return core.no_info_plain_validator_function(_counted(check))


@cache
def _validator(shape: Shape, partial: bool) -> Callable[[Any], Any]:
    return SchemaValidator(_schema(shape, partial)).validate_python


def _schema(shape: Shape, partial: bool) -> CoreSchema:
    match shape:
        case Scalar():
            return _scalar(shape)
        case Tree():
            return _function(shape.convert)
        case ListOf():
            return core.no_info_before_validator_function(
                _listed, core.list_schema(_schema(shape.item, False))
            )
        case MapOf():
            return _map(shape, partial)
        case Record():
            return _record(shape, partial if shape.partial is None else shape.partial)
        case Either():
            return _chosen(lambda raw: _form(shape, raw), partial)
        case _:
            assert isinstance(shape, Typed)
            return _typed(shape, partial)


def _wrong_form(shape: Shape, raw: Any) -> ValueError:
    label = shape.label.partition(" (")[0]
    if raw is None:
        empty = ' (or "" for empty text)' if isinstance(shape, Scalar) and not shape.parse else ""
        return ValueError(f"has no value: write {label}{empty}")
    if isinstance(raw, str):
        hint = (
            ". A colon needs a space after it."
            if ":" in raw and isinstance(shape, MapOf | Record | Typed)
            else ""
        )
        if not hint and isinstance(shape, Record):
            hint = f". Its keys are {', '.join(shape.keys)}." if len(shape.keys) <= 8 else ""
        return ValueError(f"must be {label}, not a single value{hint}")
    hint = ". Put it in quotes if it is text." if label == "text" else ""
    return ValueError(f"must be {label}, not {'a list' if isinstance(raw, list) else 'a mapping'}{hint}")


def _scalar(shape: Scalar) -> CoreSchema:
    parse = shape.parse or str

    def read(raw: Any) -> Any:
        if not isinstance(raw, str):
            raise _wrong_form(shape, raw)
        return parse(raw)

    return _function(read)


def _listed(raw: Any) -> list[Any]:
    return raw if isinstance(raw, list) else [raw]


def _member(shape: Shape, partial: bool) -> CoreSchema:
    """The value under a key, which an override may remove with null."""
    schema = _schema(shape, partial)
    return core.nullable_schema(schema) if partial else schema


def _map(shape: MapOf, partial: bool) -> CoreSchema:
    def entries(raw: Any) -> Spec:
        if not isinstance(raw, dict):
            raise _wrong_form(shape, raw)
        if shape.bare and not partial:
            return {key: {} if value is None else value for key, value in raw.items()}
        return {key: value for key, value in raw.items() if key[:2] != "x-"} if shape.anchors else raw

    names = _function(shape.name) if shape.name else None
    return _mapping(entries, core.dict_schema(names, _member(shape.value, partial)), shape.finish, partial)


def _record(shape: Record, partial: bool) -> CoreSchema:
    def entries(raw: Any) -> Spec:
        if not isinstance(raw, dict):
            raise _wrong_form(shape, raw)
        # A known key without a value is as good as absent. An unknown one is still a typo.
        return {
            key: value
            for key, value in raw.items()
            if key[:2] != "x-" and (value is not None or partial or key not in shape.keys)
        }

    def refuse(_value: Any) -> None:
        raise _UnknownKeyError(shape)

    fields = {
        name: core.typed_dict_field(_member(key.shape, partial), required=key.required and not partial)
        for name, key in shape.keys.items()
    }
    others = _member(shape.others, partial) if shape.others else _function(refuse)
    schema = core.typed_dict_schema(fields, extra_behavior="allow", extras_schema=others)
    return _mapping(entries, schema, shape.finish, partial)


def _mapping(
    entries: Callable[[Any], Spec], inner: CoreSchema, finish: Finish | None, partial: bool
) -> CoreSchema:
    schema = core.no_info_before_validator_function(_counted(entries), inner)
    if finish is None:
        return schema
    return core.no_info_after_validator_function(_counted(lambda value: finish(value, partial)), schema)


def _chosen(choose: Callable[[Any], Shape], partial: bool) -> CoreSchema:
    """Builds the validator of an alternative only when a document uses it."""
    return _function(lambda raw: _validator(choose(raw), partial)(raw))


def _form(shape: Either, raw: Any) -> Shape:
    if chosen := shape.forms.get(str if isinstance(raw, str) else type(raw)):
        return chosen
    raise _wrong_form(shape, raw)


def _typed(shape: Typed, partial: bool) -> CoreSchema:
    def read(raw: Any) -> Any:
        if not isinstance(raw, dict):
            raise _wrong_form(shape, raw)
        # `Type: cli` is one mistake, and does not make `command` another.
        kind = raw.get(shape.tag) or raw.get(shape.tag.title()) or raw.get(shape.tag.upper())
        if not isinstance(kind, str):
            kind = None if partial else shape.default
        elif kind not in shape.types and kind.strip().lower() in shape.types:
            kind = kind.strip().lower()
            raw = {**raw, shape.tag: kind} if shape.tag in raw else raw
        if kind is not None and kind not in shape.types:
            return _validator(_plugin_record(shape), partial)(raw)
        return _validator(_type_record(shape, None if partial else kind), partial)(raw)

    return _function(read)


@cache
def _plugin_record(shape: Typed) -> Record:
    return Record(shape.common, others=PLUGIN_VALUE, finish=shape.finish)


@cache
def _type_record(shape: Typed, kind: str | None) -> Record:
    if kind is None:
        # Only the merged whole has a type, so `keys` judges which of these belong.
        keys = {
            name: key._replace(required=name == shape.tag and key.required)
            for name, key in shape.every_key().items()
        }
        return Record(keys, others=PLUGIN_VALUE, finish=shape.finish)
    keys = {**shape.common, **shape.types[kind]}
    hints = {key: shape.foreign(key, kind) for key in shape.every_key() if key not in keys}
    return Record(keys, finish=shape.finish, hints=hints)
