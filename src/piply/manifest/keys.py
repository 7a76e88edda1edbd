"""What a task or sensor lacks, or must not have, once its template and its overrides are merged."""

from collections.abc import Iterator

from piply.errors import did_you_mean
from piply.manifest import plugins
from piply.manifest.models.sensor import SENSOR
from piply.manifest.models.task import TASK
from piply.manifest.resource import KeyPath, Spec
from piply.manifest.shapes import Typed

Faults = Iterator[tuple[KeyPath, str]]

# A type needs exactly one key of each group.
_NEEDS: dict[str, list[tuple[str, ...]]] = {
    "python": [("path", "module")],
    "cli": [("command", "path")],
    "api": [("url",)],
    "webhook": [("url",)],
    "email": [("to",)],
    "ssh": [("host",)],
    "sql": [("connection",), ("query", "path")],
    "notebook": [("path",)],
    "file_sensor": [("path",)],
    "sql_sensor": [("connection", "connection_ref", "connection_env", "database"), ("table",)],
    "api_sensor": [("url",)],
}
# Keys that would do nothing without another.
_COMPANIONS = {
    "python": {"module": "function", "kwargs": "function"},
    "cli": {"args": "path", "shell": "command"},
}
_ALLOWED = {
    kind: {*shape.common, *keys, *plugins.ADDED_BY_PLAN}
    for shape in (TASK, SENSOR)
    for kind, keys in shape.types.items()
}


def task_faults(task: Spec) -> Faults:
    return _faults(TASK, task)


def sensor_faults(sensor: Spec) -> Faults:
    return _faults(SENSOR, sensor)


def _faults(shape: Typed, spec: Spec) -> Faults:
    kind = spec.get("type") or shape.default
    if kind is None:
        yield (), f"'type' is missing: write one of {', '.join(shape.types)}"
    elif kind not in shape.types:
        yield from plugins.faults(shape, spec)
    elif spec.keys() <= _ALLOWED[kind]:
        yield from _lacks(shape, kind, spec)
    else:
        yield from (((key,), _stray(shape, kind, key)) for key in spec if key not in _ALLOWED[kind])


def _stray(shape: Typed, kind: str, key: str) -> str:
    if shape.owners(key):
        return shape.foreign(key, kind)
    return f"unknown key '{key}'.{did_you_mean(key, [*shape.common, *shape.types[kind]])}"


def _lacks(shape: Typed, kind: str, spec: Spec) -> Faults:
    for group in _NEEDS[kind]:
        given = [key for key in group if spec.get(key)]
        if not given:
            yield (), f"a {shape.noun} of type {kind} needs {' or '.join(map(repr, group))}"
        elif len(given) > 1:
            yield (given[1],), f"'{given[1]}' cannot go with '{given[0]}': keep one of them"
    for key, companion in _COMPANIONS.get(kind, {}).items():
        if spec.get(key) and companion not in spec:
            yield (key,), f"'{key}' needs '{companion}' beside it"
