"""Which fields hold placeholders, and which names a task reaches through them."""

from collections.abc import Container, Iterator, Mapping
from typing import Any, NamedTuple

from piply.manifest.resource import KeyPath, Spec
from piply.plan import entities, placeholders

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
    mode: str


def survey(
    parts: Mapping[str, Spec], shared: entities.Dimensions
) -> Iterator[tuple[str, list[Text], set[str]]]:
    """Each task or sensor that has placeholders: its id, its texts, and the names that its entities give."""
    common = entities.names_given(shared)
    for name, part in parts.items():
        if found := texts(part):
            own = "entities" in part
            yield name, found, entities.names_given(entities.dimensions(shared, part)) if own else common


def texts(part: Spec) -> list[Text]:
    """The strings of a task or sensor that may hold a placeholder."""
    found: list[Text] = []
    for key, value in part.items():
        if key in _LITERAL:
            continue
        if not isinstance(value, str):
            found += _nested((key,), value)
        elif "{" in value or key == "run_if" or (key in _MODES and not value.isascii()):
            is_json = key == "body" and part["type"] != "email"
            found.append(Text((key,), value, "json" if is_json else _MODES.get(key, "text")))
    return found


def reached(text: Text, variables: Mapping[str, str], tasks: Container[str] = ()) -> dict[str, bool]:
    """The names that a text uses, itself or through variables, and whether it cannot do without each.

    It can do without `${NAME}`, and without a name inside a shell's single quotes.
    """
    if text.mode == CONDITION:
        from piply.plan import conditions

        mode, names = "text", dict.fromkeys(sorted(conditions.uses(text.template, tasks)), True)
    else:
        mode, names = text.mode, dict(placeholders.uses(text.template, text.mode))
    pending = [name for name in names if name in variables]
    while pending:
        for name, needed in placeholders.uses(variables[pending.pop()], mode):
            if name not in names and name in variables:
                pending.append(name)
            names[name] = needed or names.get(name, False)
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
