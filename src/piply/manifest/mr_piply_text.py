"""Rewrites mr-piply's ways to refer to a value (`$NAME`, `${secret.NAME}`, `~/`) into piply's."""

import re
from collections.abc import Iterator
from typing import Any

from piply.manifest.models.kinds import SECTIONS
from piply.manifest.resource import Spec

_BARE = re.compile(r"(?<![$\\])\$(\w+)")
_IN_CAPITALS = re.compile(r"[A-Z][A-Z0-9_]+")
# In these a dollar belongs to a shell, to SQL or to prose, unless it names a variable.
_OWN_DOLLARS = ("command", "query", "where", "variables", "title", "description", "run_if", "secrets")
# piply itself expands `~` only in paths.
_WITH_HOMES = ("args", "kwargs", "env", "variables")


def respelled(root: Spec) -> Spec:
    shared = {*_declared(root), *_declared(root.get("defaults"))}
    names: dict[tuple[str, str], set[str]] = {}
    for section in SECTIONS:
        for name, pipeline in _entries(root.get(section)).items():
            names[section, name] = set(_declared(pipeline))
    for name, deployment in _entries(root.get("pipeline_deployments")).items():
        template = _entries(deployment).get("template") or _entries(deployment).get("pipeline_template")
        # They become one pipeline, so each sees the names of the other.
        joined = names.get(("pipeline_templates", str(template)), set())
        joined |= names["pipeline_deployments", name]
        names["pipeline_deployments", name] = joined
    respelt = {key: _value(value, (key,), [shared]) for key, value in root.items() if key not in SECTIONS}
    for section in filter(lambda section: isinstance(root.get(section), dict), SECTIONS):
        respelt[section] = {
            name: _value(pipeline, (), [shared, names[section, name]])
            for name, pipeline in root[section].items()
        }
    return root | respelt


def _entries(mapping: Any) -> Spec:
    return mapping if isinstance(mapping, dict) else {}


def _declared(holder: Any) -> Iterator[str]:
    holder = _entries(holder)
    for key in ("variables", "entities"):
        yield from _entries(holder.get(key))
    if holder.get("tenant") or holder.get("tenant_id"):
        yield from ("tenant", "tenant_id")
    if holder.get("environment"):
        yield "environment"
    for task in _entries(holder.get("tasks")).values():
        yield from _entries(_entries(task).get("entities"))


def _value(value: Any, keys: tuple[str, ...], variables: list[set[str]]) -> Any:
    """`keys` lead to the value, without the ids of tasks and sensors, which may spell a key."""
    if isinstance(value, dict):
        is_by_id = keys in (("tasks",), ("sensors",))
        return {key: _value(item, (*keys, "" if is_by_id else key), variables) for key, item in value.items()}
    if isinstance(value, list):
        return [_value(item, keys, variables) for item in value]
    if value is None or "entities" in keys or not ("$" in value or value.startswith("~/")):
        return value
    return _text(value, keys, variables)


def _text(text: str, keys: tuple[str, ...], variables: list[set[str]]) -> str:
    is_shared = any(key in _OWN_DOLLARS for key in keys)

    def braced(match: re.Match[str]) -> str:
        name, start = match[1], match.start()
        # A variable may hold a piece of a command, but one that starts with `$HOME` means the environment.
        may_be_ours = not is_shared or ("variables" in keys and not start)
        is_free = may_be_ours and not text[start - 1 : start].isalnum()
        is_known = any(name in names for names in variables)
        return f"${{{name}}}" if is_known or (is_free and _IN_CAPITALS.fullmatch(name)) else match[0]

    text = _BARE.sub(braced, text).replace("${secret.", "${secret:")
    has_home = text.startswith("~/") and any(key in _WITH_HOMES for key in keys)
    return "${HOME}" + text[1:] if has_home else text
