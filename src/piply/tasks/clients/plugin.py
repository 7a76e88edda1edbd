"""Calls a plugin with its `Options`, now that every placeholder in them has a value."""

from typing import Any

from pydantic import ValidationError

from piply.errors import InputError
from piply.manifest.plugins import load
from piply.manifest.resource import Spec
from piply.tasks.clients.entry import entry_point


def perform(kind: str, keys: Spec, hidden: list[str], context: dict[str, Any]) -> Any:
    @entry_point
    def run() -> Any:
        plugin = load("piply.tasks", kind)
        return plugin.run(options(plugin, keys), context)

    return run(hidden=hidden)


def get_secret(backend: Spec, name: str) -> str | None:
    keys = dict(backend)
    kind = keys.pop("backend")
    plugin = load("piply.secrets", kind)
    given = options(plugin, keys)
    try:
        value = plugin.get(given, name)
    except Exception as error:
        raise InputError(f"The {kind} backend failed: {error}") from None
    return None if value is None else str(value)


def options(plugin: Any, keys: Spec) -> Any:
    """Unlike pydantic's own, the error never quotes a value: it may be a secret."""
    try:
        return plugin.Options.model_validate(keys)
    except ValidationError as invalid:
        faults = (f"{'.'.join(map(str, error['loc']))}: {error['msg']}" for error in invalid.errors())
        raise InputError("; ".join(faults)) from None
