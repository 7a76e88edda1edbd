"""The `python` type: a script in a new interpreter, or a function in a fork of a warm one."""

from typing import Any

from piply.manifest.resource import Spec
from piply.supervisor.protocol import Call, Command, Extras
from piply.tasks.host import HostScope
from piply.tasks.interpreters import activate
from piply.tasks.launch import Launch, existing_file
from piply.tasks.secrets import sensitive_parts


def action(launch: Launch) -> Command | Call:
    task, scope = launch.task, launch.scope
    python = activate(launch)
    if "function" not in task:
        return Command([python, str(launch.file()), *launch.arguments()])
    file = None if "module" in task else launch.file()
    folders = [str(file.parent)] if file else []
    import_paths = list(dict.fromkeys([*folders, launch.cwd, scope.base]))
    return Call(
        python,
        scope.text(task["function"]),
        module=None if file else scope.text(task["module"]),
        path=str(file) if file else None,
        args=scope.tree(task.get("args", [])),
        kwargs=scope.tree(task.get("kwargs", {})),
        preload=task.get("preload", ()),
        import_paths=import_paths,
        extras=_extras(launch, import_paths),
    )


def products_of(task: Spec, scope: HostScope) -> list[str | dict[str, str]]:
    """Those that hold the function's value: none without a serializer or an unserializer."""
    if "serializer" not in task and "unserializer" not in task:
        return []
    return [
        str(scope.path(each)) if isinstance(each, str) else {"table": scope.text(each["table"])}
        for each in task.get("products", ())
    ]


def function_named(reference: str, scope: HostScope, import_paths: list[str]) -> list[Any]:
    """A serializer or an unserializer, as the task's process finds it."""
    from piply.manifest.scalars import function_keys

    keys = function_keys(scope.text(reference))
    file = str(existing_file(scope, keys["path"])) if "path" in keys else None
    return [keys["function"], keys.get("module"), file, import_paths]


def _extras(launch: Launch, import_paths: list[str]) -> Extras:
    attempt, task, scope = launch.attempt, launch.task, launch.scope
    extras = Extras()
    if attempt.member:
        extras["member"] = attempt.member
    if attempt.live or attempt.ephemerals:
        extras["live"], extras["ephemerals"] = attempt.live, attempt.ephemerals
    if products := products_of(task, scope):
        extras["products"] = products
    if products and "serializer" in task:
        extras["serializer"] = function_named(task["serializer"], scope, import_paths)
    if "unserializer" in task:
        extras["unserializer"] = function_named(task["unserializer"], scope, import_paths)
    if attempt.offered:
        extras["offered"] = attempt.offered
    if attempt.debug:
        extras["debug"] = attempt.debug
        # A saved frame may hold any part of the environment.
        scope.hidden.update(part for pair in launch.env.items() for part in sensitive_parts(*pair))
    return extras
