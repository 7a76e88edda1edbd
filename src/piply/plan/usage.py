"""Which fields hold placeholders, and which names a task reaches through them."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from piply.manifest.resource import KeyPath, Spec
from piply.plan import conditions, placeholders

BUILT_IN = frozenset(
    {"ds", "ts", "ts_nodash", "run_id", "task_id", "task_run_id", "project_root", "artifacts_dir"}
)
TENANT = frozenset({"tenant", "tenant_id"})

_CURSORS = frozenset({"sensor_cursor_from", "sensor_cursor_to"})
SENSOR_GIVES = {
    "file_sensor": frozenset({"sensor_file", "sensor_file_name", "sensor_files", "sensor_file_count"}),
    "sql_sensor": _CURSORS | {"sensor_row_count"},
    "api_sensor": _CURSORS,
}

CONDITION = "condition"
_MODES = {"command": "shell", "query": "sql", "where": "sql", "url": "url", "run_if": CONDITION}
_LITERAL = frozenset(
    {"type", "folder", "dotenv", "title", "description", "tags", "depends_on", "entities", "pool", "group"}
)


class Text(NamedTuple):
    path: KeyPath
    """From the task or sensor."""
    template: str
    mode: Any


def texts(part: Spec) -> list[Text]:
    """The strings of a task or sensor that may hold a placeholder."""
    found: list[Text] = []
    for key, value in part.items():
        if key in _LITERAL:
            continue
        if not isinstance(value, str):
            found += _nested((key,), value)
        elif "{" in value or key == "run_if":
            is_json = key == "body" and part["type"] != "email"
            found.append(Text((key,), value, "json" if is_json else _MODES.get(key, "text")))
    return found


def reached(text: Text, variables: Mapping[str, str]) -> set[str]:
    """The names that a text uses, itself or through the variables that are pasted into it."""
    if text.mode == CONDITION:
        mode, names = "text", set(conditions.uses(text.template))
    else:
        mode, names = text.mode, set(placeholders.uses(text.template, text.mode))
    pending = [name for name in names if name in variables]
    while pending:
        further = placeholders.uses(variables[pending.pop()], mode) - names
        names |= further
        pending += (name for name in further if name in variables)
    return names


def is_output(name: str) -> bool:
    return name.startswith("outputs.")


def _nested(path: KeyPath, value: Any) -> Iterator[Text]:
    if isinstance(value, str):
        if "{" in value:
            yield Text(path, value, "text")
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _nested((*path, key), item)
