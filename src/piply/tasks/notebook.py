"""The `notebook` type: a Jupyter notebook, executed by papermill."""

from piply.supervisor.protocol import Call
from piply.tasks.artifacts import task_folder
from piply.tasks.interpreters import activate
from piply.tasks.launch import Launch, require


def action(launch: Launch) -> Call:
    task, scope = launch.task, launch.scope
    needed = ["papermill", "nbconvert", *([] if "python" in task or "kernel" in task else ["ipykernel"])]
    require("A notebook task", {name: name for name in needed})
    path = launch.file()
    return launch.client_call(
        "jupyter",
        path=str(path),
        parameters=scope.tree(task.get("parameters", {})),
        python=activate(launch),
        kernel=task.get("kernel"),
        keep_as=str(task_folder(launch.attempt, launch.host) / f"{path.stem}.ipynb"),
    )
