"""Keyword arguments that are a manifest's keys: their types, and their way into a spec."""

import json
import os
from collections.abc import Callable, Iterable, Mapping
from datetime import date, timedelta
from typing import Any, Literal, TypedDict

from piply.errors import InputError
from piply.manifest.resource import Spec
from piply.manifest.shapes import Quoted, Shape
from piply.manifest.validation import validate
from piply.plan.substitution.template import escape

Function = Callable[..., Any]
Location = str | os.PathLike[str]
Seconds = float | str | timedelta
Words = str | Iterable[str]


class _SharedKeys(TypedDict, total=False):
    title: str
    description: str
    tags: Words
    priority: int | str
    timeout: Seconds
    retry: Mapping[str, Any]
    env: Mapping[str, Any]
    entities: Any
    python: Location | Mapping[str, Any]
    preload: Words
    queue: str
    serializer: Function | str
    unserializer: Function | str


class TaskKeys(_SharedKeys, total=False):
    """Those of functions, scripts and commands. The other types' keys work too."""

    type: str
    call: str
    path: Location
    module: str
    function: str
    command: str
    shell: str
    cwd: Location
    enabled: bool
    pool: str
    on_upstream_failure: Literal["skip", "fail", "continue"]
    kill_grace_period: Seconds
    run_if: str
    allow_failure: bool
    artifacts: Location | Iterable[Location]
    products: Location | Iterable[Location | Mapping[str, str]]
    inputs: Location | Iterable[Location]
    group: str
    ephemeral: bool


class PipelineKeys(_SharedKeys, total=False):
    timezone: str
    variables: Mapping[str, Any]
    params: Mapping[str, Any]
    env_file: Location | Iterable[Location]
    enabled: bool
    paused: bool
    schedule: str | Mapping[str, Any]
    sensors: Mapping[str, Any]
    triggers_on_success: Words
    max_parallel_tasks: int
    max_concurrent_runs: int
    on_render: Function | str
    on_finish: Function | str
    on_failure: Function | str
    notify: Any
    auto_pause_after: int


_NAME_A_FUNCTION = ("serializer", "unserializer", "on_render", "on_finish", "on_failure")


def read(shape: Shape, keys: Mapping[str, Any], owner: str) -> Spec:
    """Check keys as the reader would. Callables stay as they are, and None means that a key is not given."""
    given = {key: value for key, value in keys.items() if value is not None}
    live = {key: given[key] for key in _NAME_A_FUNCTION if callable(given.get(key))}
    try:
        spec, mistakes = validate(shape, _as_typed(given | dict.fromkeys(live, "a:function")))
    except TypeError as error:
        raise InputError(f"{owner}: {error}") from None
    if mistakes:
        lines = (f"{owner}: {'.'.join(map(str, path))}: {message}" for path, message, _ in mistakes)
        raise InputError("\n".join(lines))
    return {**spec, **live}


def _as_typed(value: Any) -> Any:
    """A value as the reader meets it in a file: text, in lists and mappings."""
    match value:
        case None:
            return None
        case str():
            return Quoted(value)
        case bool() | int() | float():
            return json.dumps(value)
        case timedelta():
            return f"{value.total_seconds():f}"
        case date():
            return Quoted(value.isoformat())
        case os.PathLike():
            return Quoted(escape(os.fsdecode(value)))
        case Mapping():
            return {str(key): _as_typed(item) for key, item in value.items()}
        case set() | frozenset():
            return sorted(map(_as_typed, value))
        case Iterable() if not isinstance(value, bytes):
            return list(map(_as_typed, value))
    raise TypeError(f"a manifest cannot hold a {type(value).__name__}")
