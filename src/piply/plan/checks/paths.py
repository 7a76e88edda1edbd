"""The files that have to exist. This layer reads none, so the caller looks."""

from collections.abc import Iterable, Iterator, Mapping

from piply.manifest.resource import Fault, KeyPath, Resource, Spec
from piply.manifest.scalars import function_keys
from piply.plan.checks.blame import author
from piply.plan.definition import Definition, Resolved, recorded

_RUN_A_FILE = ("python", "cli", "sql", "notebook")


def scripts(
    resources: Iterable[Resource], resolved: Resolved, names: Iterable[str]
) -> Iterator[tuple[str, Fault]]:
    """Recorded paths that must exist, each with the fault to report if it does not."""
    if (workspace := resolved.surroundings.resource) and "workspace" in workspace.spec:
        base = resolved.surroundings.base
        yield base, Fault(workspace, ("workspace",), f"the workspace folder {base} does not exist.")
    seen = set()
    for name in filter(resolved.definitions.__contains__, names):
        for place, folder, written in _named(resolved.definitions[name]):
            if not _is_fixed(written):
                continue
            resource, place = author(resolved, resolved.origins[name], place)
            if (key := (id(resource), place, folder)) not in seen:
                seen.add(key)
                path = recorded(folder, written)
                owner = f"task '{place[1]}'" if place[0] == "tasks" else f"`{place[-1]}`"
                yield path, Fault(resource, place, f"{owner} has a missing script: {path} does not exist.")


def query_files(tasks: Mapping[str, Spec]) -> Iterator[tuple[str, str]]:
    """Each `sql` task that reads a file, and the file's recorded path."""
    for name, task in tasks.items():
        if task["type"] == "sql" and "path" in task and task.get("enabled", True) and _is_fixed(task["path"]):
            yield name, recorded(task["folder"], task["path"])


def _is_fixed(path: str) -> bool:
    """A path with a placeholder is known only when its task starts."""
    return "{" not in path and not path.startswith(("~", "$"))


def _named(definition: Definition) -> Iterator[tuple[KeyPath, str, str]]:
    """Each file that holds code: where it is named, the folder that it starts from, and its path."""
    for name, hook in definition.get("hooks", {}).items():
        if "path" in hook:
            yield (name,), hook["folder"], hook["path"]
    for name, task in definition["tasks"].items():
        if "path" in task and task["type"] in _RUN_A_FILE and task.get("enabled", True):
            yield ("tasks", name, "path"), task["folder"], task["path"]
        for key in ("serializer", "unserializer"):
            if key in task and (file := function_keys(task[key]).get("path")):
                yield ("tasks", name, key), task["folder"], file
