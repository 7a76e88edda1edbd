"""Where a sensor looks. Its cursor is good for as long as that stays the same."""

import hashlib
import json
import posixpath
import re
from collections.abc import Callable

from piply.errors import InputError
from piply.manifest.resource import Spec
from piply.plan.definition import Definition, authored, recorded, tenant_values
from piply.plan.parameters import defaults
from piply.plan.values import Scope

_KEYS = ("type", "path", "url", "host", "port", "user", "table", "cursor_column", "cursor_path")
_IMPLIED = {"port": "22", "cursor_column": "rowid"}
_PASSWORD = re.compile(r"(://[^/:@]*):[^/]*@")


def resets(old: Definition, new: Definition) -> list[str]:
    """The sensors that an edit sends back to a new baseline."""
    kept = [name for name in new.get("sensors", ()) if name in old.get("sensors", ())]
    return [name for name in kept if location(old, name) != location(new, name)]


def location(
    definition: Definition, name: str, environment: Callable[[str], str | None] | None = None
) -> str:
    """A digest of a sensor's place. Passwords and secrets are no part of it, so they can be rotated."""
    sensor = definition["sensors"][name]
    scope = Scope(
        authored(definition),
        {"project_root": "{project_root}", **sensor_data(definition)},
        environment=environment or "${{{}}}".format,
        secret="${{secret:{}}}".format,
    )
    written = {key: str(sensor[key]) for key in _KEYS if key in sensor} | {"connection": connection(sensor)}
    place = _IMPLIED | {key: _resolved(scope, text) for key, text in written.items()}
    if place["connection"].startswith("@"):
        place["connection"] = _resolved(
            scope, definition.get("connections", {}).get(place["connection"][1:], "")
        )
    for key in ("path", "connection"):
        if place.get(key) and "://" not in place[key] and "host" not in place:
            place[key] = posixpath.normpath(recorded(sensor["folder"], place[key]))
    return hashlib.sha256(json.dumps(place, sort_keys=True).encode()).hexdigest()


def sensor_data(definition: Definition) -> dict[str, str]:
    """What a sensor's own keys can use besides variables. There is no run yet."""
    return defaults(definition) | tenant_values(definition, definition.get("tenant"))


def connection(sensor: Spec) -> str:
    """The four ways to name a database, as one."""
    if "connection_ref" in sensor:
        return "@" + str(sensor["connection_ref"]).removeprefix("@")
    if "connection_env" in sensor:
        return f"${{{sensor['connection_env']}}}"
    return str(sensor.get("connection") or sensor.get("database", ""))


def _resolved(scope: Scope, template: str) -> str:
    try:
        text = scope.text(template)
    except InputError:  # the poll reports it
        text = template
    return _PASSWORD.sub(r"\1@", text)
