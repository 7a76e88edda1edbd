"""`${NAME}` in `workspace` and `timezone`, which decide what is recorded and so cannot wait for a task."""

import os
import re
from collections.abc import Sequence
from typing import Any

from piply.manifest.resource import KeyPath, Resource
from piply.plan.definition import folder_of
from piply.store.folder import StateFolder

_PLACES: list[KeyPath] = [("workspace",), ("timezone",), ("defaults", "timezone"), ("schedule", "timezone")]
_REFERENCE = r"\$\{(\w+)\}"


def localized(resources: Sequence[Resource], folder: StateFolder) -> list[Resource]:
    """One file's resources with this machine's values. What has none is left for the checks to report.

    A variable wins over the environment, so only the file of the Workspace knows enough.
    """
    workspace = next((each for each in resources if each.kind == "Workspace"), None)
    places = [
        (at, path) for at, each in enumerate(resources) for path in _PLACES if "${" in _at(each.spec, path)
    ]
    found = list(resources)
    if not (workspace and places):
        return found
    from piply.tasks.host import Host

    environment = (
        Host(folder, os.environ).scope({"dotenv": [folder_of(workspace)]}, {}, {}).process_environment()
    )
    holders = (workspace.spec.get("defaults", {}), *(each.spec for each in resources))
    variables = {name for holder in holders for name in holder.get("variables") or ()}
    values = {name: value for name, value in environment.items() if name not in variables}
    for at, path in places:
        text = re.sub(_REFERENCE, lambda match: values.get(match[1], match[0]), _at(found[at].spec, path))
        found[at] = found[at]._replace(spec=_with(found[at].spec, path, text))
    return found


def _at(spec: Any, path: KeyPath) -> str:
    for key in path:
        spec = (spec or {}).get(key)
    return spec or ""


def _with(spec: Any, path: KeyPath, text: str) -> Any:
    return spec | {path[0]: _with(spec[path[0]], path[1:], text)} if path else text
