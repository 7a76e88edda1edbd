"""The recorded resources, as manifests."""

from typing import Any

from piply.operations.applying import exported
from piply.operations.applying.transition import in_order
from piply.operations.project import Project
from piply.plan.redact import redact
from piply.store import resources


def export(project: Project) -> list[dict[str, Any]]:
    """Every resource as a manifest that applies as unchanged, with credentials hidden."""
    return [each | {"spec": redact(each["spec"])} for each in reveal(project)]


def reveal(project: Project) -> list[dict[str, Any]]:
    """The same with credentials, so it is never served over HTTP."""
    records = resources.current(project.db)
    return [exported.manifest(exported.anchored(records[key].resource)) for key in in_order(records)]
