"""A pipeline as one document: its graph, its status and its source."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

from typing_extensions import TypedDict

from piply.errors import InputError, PiplyError
from piply.operations import plans
from piply.operations.plans import PlannedTask, Subject
from piply.operations.project import Project
from piply.operations.times import iso
from piply.plan import commands, graph
from piply.plan.definition import authored, tenant_values
from piply.plan.drawing import figure, formats
from piply.plan.graph import Node
from piply.plan.redact import redact
from piply.store import runs, task_runs
from piply.tasks.attempt import Attempt
from piply.tasks.host import Host
from piply.tasks.ingredients import Ingredients
from piply.tasks.prepare import scope_of

Format = Literal["md", "html"]


class Report(TypedDict):
    format: Format
    text: str


class _Row(NamedTuple):
    id: str
    command: str
    last: str
    next: str
    files: list[str]


def report(
    project: Project,
    pipeline_id: str,
    format: Format = "md",
    params: dict[str, Any] | None = None,
    tenant_id: str | None = None,
) -> Report:
    """A pipeline's graph, status and source, as Markdown or as one HTML page."""
    return of(project, plans.recorded(project, pipeline_id), format, params, tenant_id)


def of(
    project: Project,
    subject: Subject,
    format: Format,
    params: Mapping[str, Any] | None,
    tenant_id: str | None,
) -> Report:
    definition, db = subject.definition, project.db
    nodes = graph.expand(definition)
    last = next(iter(runs.newest(db, pipeline_ids=[definition["name"]], tenant_id=tenant_id, limit=1)), None)
    statuses = {task.task_id: task.status for task in task_runs.of_run(db, last.number)} if last else {}
    planned = _planned(project, subject, params, tenant_id)
    shelf = _Shelf(project, subject, tenant_id)
    rows = [
        _row(node, shelf, statuses.get(node.id), planned.get(node.id))
        for node in map(nodes.__getitem__, graph.start_order(nodes))
    ]
    by_position = {node.position: statuses[node.id] for node in nodes if node.id in statuses}
    text = _render(
        format,
        title=definition.get("title") or definition["name"],
        description=definition.get("description"),
        last_run=last and f"Last run: {last.id}, {last.status}, {iso(last.created_at)}.",
        drawing=formats.render(
            figure.of(nodes, statuses=by_position), "svg" if format == "html" else "mermaid"
        ),
        rows=rows,
        sources=shelf.sources,
    )
    return {"format": format, "text": text}


def _planned(
    project: Project, subject: Subject, params: Mapping[str, Any] | None, tenant_id: str | None
) -> dict[str, PlannedTask]:
    try:
        return {task["id"]: task for task in plans.of(project, subject, params, tenant_id, {})["tasks"]}
    except InputError:
        if params:
            raise
        return {}  # a pipeline that needs parameters can be described without them


def _row(node: Node, shelf: "_Shelf", status: str | None, planned: PlannedTask | None) -> _Row:
    attempt = shelf.sketch(node)
    command = planned["command"] if planned else commands.describe(node.task, attempt.authored, node.data)
    outlook = ": ".join(filter(None, [planned["action"], "; ".join(planned["reasons"])])) if planned else None
    return _Row(node.id, command, status or "-", outlook or "depends on parameters", [*shelf.files(attempt)])


class _Shelf:
    """Collects the tasks' source files, each once."""

    def __init__(self, project: Project, subject: Subject, tenant_id: str | None) -> None:
        self.sources: dict[str, str] = {}
        self._host = Host(project.folder, os.environ)
        self._subject = subject
        self._authored = authored(subject.definition)
        self._tenant = tenant_values(subject.definition, tenant_id or subject.definition.get("tenant"))

    def sketch(self, node: Node) -> Attempt:
        """As much of an attempt as there is without a run."""
        definition, commit = self._subject
        data = {**self._tenant, **node.data, "task_id": node.id, "run_id": ""}
        secrets, connections = definition.get("secrets", []), definition.get("connections", {})
        return Attempt(
            "", node.task, secrets, connections, commit, self._authored, data, {}, {}, None, {}, ""
        )

    def files(self, attempt: Attempt) -> Iterator[str]:
        with suppress(PiplyError, OSError):  # its code is on another machine, or a parameter names it
            scope = scope_of(attempt, self._host)
            for path, source in Ingredients(attempt, self._host, scope).code.sources.items():
                yield (name := path.removeprefix(f"{scope.base}/") if attempt.commit else self._named(path))
                if name not in self.sources:
                    self.sources[name] = redact(scope.mask(source.text.decode(errors="replace")))

    def _named(self, path: str) -> str:
        return self._host.folder.record(Path(path))


def _render(format: Format, **values: object) -> str:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("piply.operations"),
        autoescape=format == "html",
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(literal=_literal, fenced=_fenced)
    return environment.get_template(f"report.{format}").render(values)


def _literal(text: str) -> str:
    """One line that Markdown shows as it is. An underscore inside a word means nothing to it."""
    return re.sub(r"[\\`*\[\]<>|#&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))


def _fenced(text: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language if language.isalnum() else ''}\n{text.rstrip()}\n{fence}"
