"""A pipeline as the planner sees it, made from Python objects or from manifests."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from piply.errors import InputError
from piply.manifest.resource import Fault, Resource, Spec
from piply.operations import apply
from piply.operations.applying import exported
from piply.operations.applying.snapshot import read_paths
from piply.operations.project import Project
from piply.plan import checks, graph
from piply.plan.definition import FOLDER_ANNOTATION, Definition, folder_of, resolve
from piply.plan.graph import Node
from piply.sdk.keys import Function, Location
from piply.sdk.task import Task
from piply.store.folder import FOLDER_NAME, StateFolder, nearest

IN_PYTHON = "<python>"
"""The file of a pipeline that is made of objects."""
LIVE = "<live>"
"""The module of a function that exists only as an object. Its name is a key of `Blueprint.live`."""


class Call(NamedTuple):
    function: Function
    args: Sequence[Any] = ()
    kwargs: Mapping[str, Any] = {}


Speller = Callable[[Call, str, str | None], Spec]
"""Gives the keys that name a call. It is told whose it is, and the key if that is not a task's `func`."""


class Blueprint(NamedTuple):
    folder: StateFolder
    resources: list[Resource]
    """Its own comes last, after its Workspace and its template."""
    definition: Definition
    nodes: list[Node]
    workspace: Spec
    live: Mapping[str, Call] = {}
    is_bare: bool = False
    """It is callables and their order alone, so there are no parameters to check."""


def state_folder(state: Location | None = None, *starts: Path) -> StateFolder:
    """Where the command line would keep its state. Nothing is created."""
    named = state or os.environ.get("PIPLY_STATE")
    return StateFolder(Path(named or nearest(*starts, Path()) or FOLDER_NAME))


def declare(name: str, tasks: Iterable[Task], keys: Spec, spell: Speller) -> Resource:
    def spelled(spec: Spec, owner: str) -> Spec:
        return {
            key: spell(Call(value), owner, key)[key] if callable(value) else value
            for key, value in spec.items()
        }

    specs = {}
    for task in tasks:
        owner = f"task '{task._name}'"
        spec = spell(Call(task._func, task._args, task._kwargs), owner, None) if task._func else {}
        if task._needs:
            spec["depends_on"] = task.depends_on
        specs[task._name] = spec | spelled(task._spec, owner) if task._spec else spec
    spec = {**spelled(keys, f"pipeline '{name}'"), "tasks": specs}
    return Resource("Pipeline", name, {}, {}, spec, IN_PYTHON, 0)


def of_resource(folder: StateFolder, resource: Resource) -> Blueprint:
    """Its paths start from the working directory. Raises InputError with all that is wrong."""
    resource = resource._replace(annotations={FOLDER_ANNOTATION: folder.record(Path())})
    resolved = resolve([resource])
    if faults := checks.check([resource], resolved, [resource.name]):
        # What it triggers is declared elsewhere, and is checked when it is applied.
        own = [_in_words(fault) for fault in faults if fault.path[:1] != ("triggers_on_success",)]
        if own:
            raise InputError("\n".join(own))
    definition = resolved.definitions[resource.name]
    return Blueprint(folder, [resource], definition, graph.expand(definition), {})


def of_objects(folder: StateFolder, name: str, tasks: Mapping[str, Task], keys: Spec) -> Blueprint:
    """With each callable as the object that it is."""
    live: dict[str, Call] = {}

    def spell(call: Call, _owner: str, key: str | None) -> Spec:
        live[handle := f"f{len(live)}"] = call
        return {key: f"{LIVE}:{handle}"} if key else {"module": LIVE, "function": handle}

    for task in tasks.values():
        for need in task._needs:
            if isinstance(need, Task) and tasks.get(need._name) is not need:
                hint = " Another task has that name." if need._name in tasks else " Add it to the list."
                raise InputError(
                    f"task '{task._name}' depends on '{need._name}', which is not in {name}.{hint}"
                )
    found = of_resource(folder, declare(name, tasks.values(), keys, spell))
    return found._replace(live=live, is_bare=not (keys or any(task._spec for task in tasks.values())))


def of_manifests(folder: StateFolder, paths: Sequence[Location]) -> dict[str, Blueprint]:
    """Checked as `piply validate` does it."""
    project = Project(folder).rehearsal()
    try:
        proposal = apply.plan(project, read_paths(folder, map(Path, paths)))
    finally:
        project.close()
    if not proposal.declared:
        raise InputError(f"there are no manifests in {proposal.snapshot.label}.")
    resolved = proposal.transition.resolved
    found = {}
    for name, definition in resolved.definitions.items():
        resource, template, _ = resolved.origins[name]
        resources = list(filter(None, [resolved.surroundings.resource, template, resource]))
        found[name] = Blueprint(folder, resources, definition, graph.expand(definition), resolved.workspace)
    return found


def seen_from(folder: Location, loaded: Blueprint, resource: Resource) -> Resource:
    """A loaded resource, with the same paths if it is saved in `folder`."""
    home = loaded.folder.locate(folder_of(resource))
    is_there = os.path.normpath(home) == os.path.abspath(folder)
    return resource if is_there else exported.anchored(resource)


def _in_words(fault: Fault) -> str:
    is_task = fault.path[:1] == ("tasks",) and len(fault.path) > 1
    place = f"task '{fault.path[1]}'" if is_task else f"pipeline '{fault.resource.name}'"
    return fault.message if fault.message.startswith(place) else f"{place}: {fault.message}"
