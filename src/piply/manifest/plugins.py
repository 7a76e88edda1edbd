"""Task types, sensor types and secret backends that other packages add through entry points."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from piply.errors import InputError, PiplyError, did_you_mean
from piply.manifest.resource import KeyPath, Spec
from piply.manifest.shapes import Typed

ADDED_BY_PLAN = ("folder", "dotenv", "env_file")


def installed(group: str) -> list[str]:
    from importlib.metadata import entry_points

    return sorted(entry_points(group=group).names)


@cache
def load(group: str, name: str) -> Any:
    """The object behind an entry point. Its `Options` is a pydantic model of its own keys."""
    from importlib.metadata import entry_points

    for entry in entry_points(group=group, name=name):
        try:
            return entry.load()
        except Exception as error:
            raise InputError(f"the plugin '{name}' ({entry.value}) cannot be imported: {error!r}") from error
    raise NotInstalledError(f"no installed package adds '{name}' to the entry points {group}")


class NotInstalledError(InputError):
    """No entry point has that name."""


def own_keys(shape: Typed, spec: Spec) -> Spec:
    """What is left of a task, sensor or backend without the keys that every type has."""
    return {key: value for key, value in spec.items() if key not in shape.common and key not in ADDED_BY_PLAN}


def faults(shape: Typed, spec: Spec) -> Iterator[tuple[KeyPath, str]]:
    """What is wrong with something whose type is not built in."""
    kind = spec[shape.tag]
    try:
        options = load(shape.group, kind).Options
    except NotInstalledError:
        known = [*shape.types, *installed(shape.group)]
        advice = (
            did_you_mean(kind, known)
            or f" Use one of {', '.join(known)}, or install the plugin that adds it."
        )
        yield (shape.tag,), f"unknown {shape.noun} {shape.tag} '{kind}'.{advice}"
    except PiplyError as error:
        yield (shape.tag,), str(error)
    except AttributeError:
        yield (shape.tag,), f"the plugin '{kind}' has no `Options` model"
    else:
        yield from _option_faults(options, own_keys(shape, spec), list(shape.common))


def _option_faults(options: Any, given: Spec, common: list[str]) -> Iterator[tuple[KeyPath, str]]:
    from pydantic import ValidationError

    known = [field.alias or name for name, field in options.model_fields.items()]
    is_open = options.model_config.get("extra") == "allow"
    try:
        options.model_validate(given, extra=None if is_open else "forbid")
    except ValidationError as invalid:
        for error in invalid.errors():
            path, value = error["loc"], error["input"]
            if error["type"] == "missing":
                yield path[:-1], f"'{path[-1]}' is missing."
            elif error["type"] == "extra_forbidden":
                near = did_you_mean(str(path[-1]), known + common) if len(path) == 1 else ""
                yield path, f"unknown key '{path[-1]}'.{near}"
            elif not (isinstance(value, str) and "{" in value):  # A placeholder has no value until the run.
                yield path, f"{'.'.join(map(str, path)) or 'it'} {_plain(error['type'], error['msg'])}."


def _plain(kind: str, message: str) -> str:
    if kind == "string_type":
        return "must be text: put it in quotes"
    subject, should, rest = message.partition(" should ")
    if should and " " not in subject:
        return f"must {rest.partition(', unable')[0]}"
    return f"is not valid: {message.removeprefix('Value error, ')}"
