"""Task types from other packages. Their code runs under the supervisor, like the built-in ones'."""

from functools import cache

from piply.errors import InputError
from piply.manifest.models.task import TASK
from piply.manifest.plugins import own_keys
from piply.supervisor.protocol import Call
from piply.tasks.launch import Launch


def action(launch: Launch) -> Call:
    kind = launch.task["type"]
    keys = launch.scope.tree(own_keys(TASK, launch.task))
    return launch.client_call("plugin", (_module(kind),), kind=kind, keys=keys)


@cache
def _module(kind: str) -> str:
    from importlib.metadata import entry_points

    for entry in entry_points(group=TASK.group, name=kind):
        return entry.module
    raise InputError(f"no package on this machine adds the task type '{kind}'. Install its plugin here.")
