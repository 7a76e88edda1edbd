"""The revisions, beside the diff of one."""

from itertools import islice
from typing import Any

from piply.operations import revisions, sources
from piply.operations.project import Project
from piply.plan import diff_lines

_PAGE = 25
_MOST_LINES = 2000


def show(project: Project, number: int | None = None, before: int | None = None) -> dict[str, Any]:
    listed = revisions.history(project, _PAGE + 1, before)
    if number is None and not listed:
        return {"revisions": []}
    revision = revisions.show(project, listed[0]["number"] if number is None else number)
    lines = list(
        islice((line for line in diff_lines.tell(revision["changes"]) if line.text), _MOST_LINES + 1)
    )
    return {
        "revisions": listed[:_PAGE],
        "before": before,
        "older": listed[_PAGE - 1]["number"] if listed[_PAGE:] else None,
        "revision": revision,
        "diff": lines[:_MOST_LINES],
        "is_cut": len(lines) > _MOST_LINES,
        "is_followed": bool(sources.search(project)),
    }
