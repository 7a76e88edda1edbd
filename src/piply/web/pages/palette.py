"""What the command palette offers for a text."""

from contextlib import suppress
from typing import Any

from piply.errors import InputError, NotFoundError
from piply.operations import pipelines
from piply.operations.project import Project
from piply.store import runs
from piply.web.links import SECTIONS
from piply.web.pages.pipelines import mentions

_LISTED = 6


def show(project: Project, q: str = "") -> dict[str, Any]:
    text = q.strip()
    found = [pipeline for pipeline in pipelines.search(project) if mentions(pipeline, text)] if text else []
    found.sort(key=lambda pipeline: not pipeline["id"].startswith(text))
    run = None
    with suppress(InputError, NotFoundError):
        run = runs.get(project.db, text)
    return {
        "q": text,
        "sections": [section for section in SECTIONS if text.casefold() in section.name.casefold()],
        "pipelines": found[:_LISTED],
        "run": run,
    }
