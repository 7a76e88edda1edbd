"""The `python` type: a script in a new interpreter, or a function in a fork of a warm one."""

from piply.supervisor.protocol import Call, Command
from piply.tasks.interpreters import activate
from piply.tasks.launch import Launch


def action(launch: Launch) -> Command | Call:
    task, scope = launch.task, launch.scope
    python = activate(launch)
    if "function" not in task:
        return Command([python, str(launch.file()), *launch.arguments()])
    file = None if "module" in task else launch.file()
    folders = [str(file.parent)] if file else []
    return Call(
        python,
        scope.text(task["function"]),
        module=None if file else scope.text(task["module"]),
        path=str(file) if file else None,
        args=scope.tree(task.get("args", [])),
        kwargs=scope.tree(task.get("kwargs", {})),
        preload=task.get("preload", ()),
        import_paths=list(dict.fromkeys([*folders, launch.cwd, scope.base])),
    )
