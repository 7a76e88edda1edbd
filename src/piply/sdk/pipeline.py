"""A pipeline, as a Python object."""

import os
import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Literal, Self, Unpack

from piply.errors import InputError, UnknownTaskError
from piply.manifest.models.pipeline import PIPELINE
from piply.plan import graph, selection
from piply.plan.order import reach, reverse
from piply.sdk import blueprint, importable, isolated, keys, request
from piply.sdk.blueprint import Blueprint
from piply.sdk.keys import Location, PipelineKeys, Words
from piply.sdk.mapping import ByTask
from piply.sdk.report import Plot, Report, Step, TaskStatus
from piply.sdk.request import Options
from piply.sdk.task import Task, checked_name
from piply.sdk.threads.memory import Memory
from piply.sdk.threads.run import ThreadRun

_FORMATS = {".svg": "svg", ".mmd": "mermaid", ".dot": "dot", ".gv": "dot"}


class Pipeline(ByTask[Task]):
    """A mapping of its tasks by id. Further keywords are a manifest's pipeline keys."""

    def __init__(self, name: str, tasks: Iterable[Task], **spec: Unpack[PipelineKeys]) -> None:
        self._name = checked_name("pipeline", name)
        self._declared = _by_name(name, tasks)
        self._keys = keys.read(PIPELINE, spec, f"pipeline '{name}'") if spec else {}
        self._drawn_from: object = None
        self._begin(self._blueprint())

    @classmethod
    def _loaded(cls, found: Blueprint) -> Self:
        pipeline = cls.__new__(cls)
        pipeline._name, pipeline._declared, pipeline._keys = found.definition["name"], {}, {}
        pipeline._drawn = found
        pipeline._begin(found)
        return pipeline

    def _begin(self, found: Blueprint) -> None:
        self._memory = Memory()
        self._last_on_threads: Mapping[str, str] | None = None
        self._tasks: dict[str, Task] = {}
        for node in found.nodes:
            task = self._declared.get(node.template_id)
            if not task or node.id != task.name:
                needs = (found.nodes[need].id for need in node.needs)
                task = Task._fixed(
                    node.id, task._spec if task else node.task, needs, task.func if task else None
                )
            self._tasks[node.id] = task

    @property
    def name(self) -> str:
        return self._name

    def __getitem__(self, name: str) -> Task:
        if name not in self._tasks:
            raise UnknownTaskError(f"pipeline '{self._name}'", name, self._tasks)
        return self._tasks[name]

    def __repr__(self) -> str:
        return f"<Pipeline {self._name!r} with {len(self):,} task{'s' * (len(self) != 1)}>"

    def upstream(self, task: Task | str, *, direct: bool = False) -> list[str]:
        """The ids of all that a task depends on, in start order."""
        return self._related(task, direct, lambda needs: needs)

    def downstream(self, task: Task | str, *, direct: bool = False) -> list[str]:
        """The ids of all that depends on a task, in start order."""
        return self._related(task, direct, reverse)

    def run(
        self, threads: int | None = None, *, artifacts_dir: Location | None = None, **options: Unpack[Options]
    ) -> Report:
        """Run it and wait. A task's failure is in the report, and is not raised.

        With `threads`, functions run in this process. Without, each task gets a process, and the run is
        recorded. `run_results.json` goes to a folder for this run in `artifacts_dir`.
        """
        asked = request.read(options)
        artifacts = None if artifacts_dir is None else Path(artifacts_dir).absolute()
        if threads is None:
            report = isolated.run(self._importable(to_run=True), asked, artifacts)
            self._last_on_threads = None
            return report
        if type(threads) is not int or threads < 1:
            raise InputError(f"`threads` must be a whole number from 1 up, not {threads!r}.")
        on_threads = ThreadRun(self._blueprint(), asked, self._memory, artifacts)
        report = on_threads.execute(threads)
        self._last_on_threads = on_threads.statuses()
        return report

    def plan(self, threads: int | None = None, **options: Unpack[Options]) -> list[Step]:
        """What `run` would do with each task, in start order, and why. Nothing runs.

        It is a plan for threads also if the last run was on threads, or only such a run is possible.
        """
        asked = request.read(options)
        if found := self._for_processes(threads):
            return isolated.plan(found, asked)
        return ThreadRun(self._blueprint(), asked, self._memory, None).foresee()

    def status(self, threads: int | None = None, **options: Unpack[Options]) -> dict[str, TaskStatus]:
        """For each task, whether it is stale and why, and how it ended last time."""
        last = self._last_on_threads or {}
        if found := self._for_processes(threads):
            last = isolated.last_statuses(found.folder, self._name)
        steps = {step.name: step for step in self.plan(threads, **options)}
        return {
            name: TaskStatus(steps[name].action == "run", steps[name].reasons, last.get(name))
            for name in self
            if name in steps
        }

    def plot(
        self,
        path: Location | None = None,
        *,
        format: Literal["svg", "mermaid", "dot"] | None = None,
        select: Words | None = None,
        exclude: Words | None = None,
        report: Report | None = None,
    ) -> Plot:
        """Draw its graph, coloured by a run's `report`. `path` saves it too, in the format of its suffix."""
        from piply.plan.drawing import figure, formats

        kind = format or (_FORMATS.get(Path(path).suffix.lower(), Path(path).suffix) if path else "svg")
        if kind not in ("svg", "mermaid", "dot"):
            raise InputError(
                f"cannot draw as '{kind}': the formats are svg (.svg), mermaid (.mmd) and dot (.dot)."
            )
        nodes, asked = self._blueprint().nodes, request.read({"select": select, "exclude": exclude})
        statuses = {node.position: report[node.id].status for node in nodes if report and node.id in report}
        chosen = selection.select(nodes, asked.select, asked.exclude)
        text = formats.render(figure.of(nodes, chosen, statuses=statuses), kind)  # type: ignore[arg-type]
        if path:
            Path(path).write_text(text, encoding="utf-8")
        return Plot(text)

    def to_manifest(self, folder: Location = ".") -> str:
        """YAML for a file in `folder`. A loaded pipeline comes with its template and Workspace."""
        from piply.manifest.writer import as_yaml
        from piply.operations.applying import exported

        if self._declared:
            self._blueprint()  # for its checks
            importer = importable.Importer(Path(folder))
            declared = blueprint.declare(self._name, self._declared.values(), self._keys, importer)
            resources = [importer.with_import_path(declared, [])]
        else:
            resources = [blueprint.seen_from(folder, self._drawn, each) for each in self._drawn.resources]
        return "".join(as_yaml(exported.manifest(resource)) for resource in resources)

    def _blueprint(self) -> Blueprint:
        if self._declared:
            folder = blueprint.state_folder()
            # `>>` may add edges at any time, and nothing else about a task can change.
            source = sum(len(task._needs) for task in self._declared.values()), os.getcwd(), folder.path
            if source != self._drawn_from:
                self._drawn = blueprint.of_objects(folder, self._name, self._declared, self._keys)
                self._drawn_from = source
        return self._drawn

    def _importable(self, *, to_run: bool = False) -> Blueprint:
        found = self._blueprint()
        if not self._declared:
            return found
        importer = importable.Importer(Path())
        # A controller that takes the run over has an interpreter and an import path of its own.
        spec = {"python": sys.executable, **self._keys}
        resource = blueprint.declare(self._name, self._declared.values(), spec, importer)
        if to_run:
            importer.refuse_to_run_on_import()
        return blueprint.of_resource(
            found.folder, importer.with_import_path(resource, importable.own_import_path())
        )

    def _for_processes(self, threads: int | None) -> Blueprint | None:
        self._blueprint()
        try:
            return None if threads or self._last_on_threads is not None else self._importable()
        except InputError:
            return None

    def _related(
        self, task: Task | str, direct: bool, edges_of: Callable[[list[list[int]]], list[list[int]]]
    ) -> list[str]:
        name, nodes = task.name if isinstance(task, Task) else task, self._blueprint().nodes
        own = {node.position for node in nodes if name in (node.id, node.template_id)}
        if not own:
            raise UnknownTaskError(f"pipeline '{self._name}'", name, self._tasks)
        edges = edges_of([list(node.needs) for node in nodes])
        near = {each for position in own for each in edges[position]}
        found = near if direct else reach(near, edges.__getitem__)
        return [nodes[position].id for position in graph.start_order(nodes) if position in found]


def load(path: Location, *more: Location, state: Location | None = None) -> dict[str, Pipeline]:
    """The pipelines and deployments that files and folders declare, by name. Nothing is applied."""
    paths = [Path(each) for each in (path, *more)]
    found = blueprint.of_manifests(blueprint.state_folder(state, *paths), paths)
    return {name: Pipeline._loaded(each) for name, each in found.items()}


def _by_name(pipeline: str, tasks: Iterable[Task]) -> dict[str, Task]:
    found: dict[str, Task] = {}
    for task in (
        tasks.values() if isinstance(tasks, Mapping) else tasks if isinstance(tasks, Iterable) else [tasks]
    ):
        if not isinstance(task, Task):
            raise InputError(
                f"pipeline '{pipeline}' takes a list of Task objects, not a {type(task).__name__}."
            )
        if task._is_fixed:
            raise InputError(f"task '{task.name}' belongs to the pipeline that declares it. Make a new Task.")
        if found.setdefault(task.name, task) is not task:
            raise InputError(f"pipeline '{pipeline}' has two tasks named '{task.name}'. Rename one.")
    if not found:
        raise InputError(f"pipeline '{pipeline}' needs at least one task.")
    return found
