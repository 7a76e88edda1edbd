"""What needs a process or the state, and so cannot be had on a thread."""

from collections.abc import Collection, Iterator

from piply.errors import InputError
from piply.plan import parameters
from piply.sdk.blueprint import Blueprint

_CANNOT_KILL = "a thread cannot be killed"
_SHARED = "threads share this process's"
_OF_TASKS = {
    "timeout": _CANNOT_KILL,
    "env": f"{_SHARED} environment",
    "env_file": f"{_SHARED} environment",
    "cwd": f"{_SHARED} working directory",
    "python": f"{_SHARED} interpreter",
    "queue": "workers are other processes",
    "artifacts": "they are kept in the state folder",
}
_OF_PIPELINES = {
    "timeout": _CANNOT_KILL,
    "retry": "each try is a recorded run (a task's own `retry` works)",
}
_MOST_SHOWN = 10


def check(blueprint: Blueprint, selected: Collection[int] | None) -> None:
    found = list(dict.fromkeys(_objections(blueprint, selected)))[:_MOST_SHOWN]
    if found:
        raise InputError("\n".join([*found, "Take that out, or run the pipeline without `threads`."]))


def check_without_artifacts(blueprint: Blueprint) -> None:
    if "artifacts_dir" in parameters.names_used(blueprint.definition):
        raise InputError("the pipeline uses {artifacts_dir}: with `threads`, pass `artifacts_dir` too.")


def _objections(blueprint: Blueprint, selected: Collection[int] | None) -> Iterator[str]:
    definition, nodes = blueprint.definition, blueprint.nodes
    for key in filter(definition.get, _OF_PIPELINES):
        yield f"pipeline '{definition['name']}' has `{key}`, but {_OF_PIPELINES[key]}."
    for node in nodes if selected is None else map(nodes.__getitem__, sorted(selected)):
        task = node.task
        if not task.get("enabled", True):
            continue
        if task["type"] != "python" or "function" not in task:
            kind = "a script" if task["type"] == "python" else f"of type {task['type']}"
            yield f"task '{node.template_id}' is {kind}, but only functions run on threads."
            continue
        for key in filter(task.get, _OF_TASKS):
            yield f"task '{node.template_id}' has `{key}`, but {_OF_TASKS[key]}."
