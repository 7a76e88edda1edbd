"""The folders and the git repository that the controller follows."""

from typing_extensions import TypedDict

from piply.operations.project import Project
from piply.operations.times import iso
from piply.store import syncs


class SourceStatus(TypedDict):
    name: str
    kind: syncs.Kind
    ref: str | None
    applied_revision: int | None
    applied_commit: str | None
    applied_at: str | None
    attempted_commit: str | None
    attempted_at: str | None
    error: str | None


def search(project: Project) -> list[SourceStatus]:
    """List the sources, each with its last applied revision, and its last attempt and why that failed."""
    return [
        {
            "name": sync.source,
            "kind": sync.kind,
            "ref": sync.ref,
            "applied_revision": sync.applied_revision,
            "applied_commit": sync.applied_commit,
            "applied_at": iso(sync.applied_at),
            "attempted_commit": sync.attempted_commit,
            "attempted_at": iso(sync.attempted_at),
            "error": sync.error,
        }
        for sync in syncs.current(project.db)
    ]


def request_fetch(project: Project) -> None:
    """Have the controller fetch its git source now."""
    with project.db.transaction():
        syncs.request_fetch(project.db)
