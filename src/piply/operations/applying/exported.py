"""Resources as `export` writes them, and as `apply` takes them back."""

from collections.abc import Iterator
from typing import Any

from piply.manifest.resource import API_VERSION, Fault, Resource
from piply.operations.applying.transition import differ
from piply.plan import redact
from piply.plan.definition import FOLDER_ANNOTATION, folder_of
from piply.store.resources import Record


def manifest(resource: Resource) -> dict[str, Any]:
    metadata = {"name": resource.name, "labels": resource.labels, "annotations": resource.annotations}
    return {
        "apiVersion": API_VERSION,
        "kind": resource.kind,
        "metadata": {key: value for key, value in metadata.items() if value},
        "spec": resource.spec,
    }


def anchored(resource: Resource) -> Resource:
    """With the same paths, whichever file it is saved to."""
    return resource._replace(annotations=resource.annotations | {FOLDER_ANNOTATION: folder_of(resource)})


def restored(resource: Resource, old: Record | None) -> Resource:
    """With the credentials that the export hid."""
    if not old:
        return resource
    spec = old.resource.spec
    return resource._replace(spec=redact.restore(resource.spec, spec, redact.redact(spec)))


def still_hidden(resource: Resource) -> Iterator[Fault]:
    advice = "write ${secret:NAME} in its place, or export again with --reveal."
    for path in redact.hidden_places(resource.spec):
        yield Fault(resource, path, f"`export` replaced a credential here with {redact.HIDDEN}: {advice}")


def is_copy(new: Record, old: Record) -> bool:
    return not differ(old, new) and folder_of(new.resource) == folder_of(old.resource)
