"""From a finding about a merged definition to one fault, at the resource that has to change."""

from collections.abc import Iterable
from typing import Any

from piply.errors import some_of
from piply.manifest.resource import Fault, KeyPath, Resource
from piply.plan.definition import Origin, Resolved

Finding = tuple[KeyPath, str]
"""A place in a definition, and what is wrong there."""


def author(resolved: Resolved, origin: Origin, path: KeyPath) -> tuple[Resource, KeyPath]:
    """The resource that wrote what is at a path of a definition, and the path in it."""
    layers = [origin.resource, *filter(None, (origin.template, resolved.surroundings.resource))]
    places = [path]
    if path[0] in ("tasks", "sensors") and len(path) > 2:
        places += [path[2:], ("defaults", *path[2:])]
    elif path[0] in ("variables", "timezone"):
        places.append(("defaults", *path))
    for place in places:
        for resource in layers:
            if written(resource.spec, place) == len(place):
                return resource, place
    # Something is missing: it belongs to whoever wrote the most of the way there.
    return max(layers[: 2 if origin.template else 1], key=lambda layer: written(layer.spec, path)), path


def written(spec: Any, path: KeyPath) -> int:
    """How many steps of a path a spec has."""
    for depth, key in enumerate(path):
        try:
            spec = spec[key]
        except (LookupError, TypeError):
            return depth
    return len(path)


class Blame:
    """Collects findings, so that a mistake that many pipelines share is reported once."""

    def __init__(self, resolved: Resolved) -> None:
        self._resolved = resolved
        self._entries: dict[tuple[int, KeyPath, str], tuple[Fault, dict[str, None]]] = {}

    def add(self, origin: Origin, findings: Iterable[Finding]) -> None:
        for path, message in findings:
            self.charge(*author(self._resolved, origin, path), message, origin.resource.name)

    def charge(self, resource: Resource, path: KeyPath, message: str, pipeline: str) -> None:
        entry = (Fault(resource, path, message), dict[str, None]())
        self._entries.setdefault((id(resource), path, message), entry)[1][pipeline] = None

    def faults(self) -> list[Fault]:
        return [
            fault._replace(message=fault.message + _affected(fault.resource, list(pipelines)))
            for fault, pipelines in self._entries.values()
        ]


def _affected(resource: Resource, pipelines: list[str]) -> str:
    return "" if pipelines == [resource.name] else f" (Affects {some_of(pipelines, 3)}.)"
