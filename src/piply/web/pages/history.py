"""Many runs at once: as a list, and as a pipeline's tasks by its runs."""

import math
from typing import Any

from piply.operations import runs, trends
from piply.operations.project import Project
from piply.operations.runs import Status
from piply.store import pipelines
from piply.web.paging import Slice

_PAGE = 50
_COLUMNS = 24
_ROWS = 60


def search(
    project: Project,
    pipeline: str | None = None,
    status: Status | None = None,
    tenant: str | None = None,
    before: str | None = None,
) -> dict[str, Any]:
    found = runs.search(project, pipeline, status, tenant, before=before, limit=_PAGE + 1)
    return {
        "runs": found[:_PAGE],
        "older": found[_PAGE - 1]["id"] if found[_PAGE:] else None,
        "names": pipelines.names(project.db),
        "pipeline": pipeline,
        "status": status,
        "tenant": tenant,
        "before": before,
    }


def matrix(
    project: Project, pipeline: str | None = None, q: str = "", before: str | None = None, page: int = 1
) -> dict[str, Any]:
    """Without a name, of the pipeline that ran last."""
    pipeline = pipeline or next((run["pipeline_id"] for run in runs.search(project, limit=1)), None)
    shown = {"names": pipelines.names(project.db), "pipeline": pipeline, "q": q, "before": before}
    if pipeline is None:
        return shown | {"runs": []}
    page = max(1, page)
    found = trends.matrix(project, pipeline, q, before, _COLUMNS, (page - 1) * _ROWS, _ROWS)
    columns, total = found["runs"], found["task_count"]
    has_older = columns and runs.search(project, pipeline, before=columns[0]["id"], limit=1)
    return shown | {
        "runs": columns,
        "page": Slice(found["rows"], page, math.ceil(total / _ROWS), total),
        "older": columns[0]["id"] if has_older else None,
    }
