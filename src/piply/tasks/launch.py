"""What a task type is given to work out its command or call."""

import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from piply.errors import InputError
from piply.manifest.resource import Spec
from piply.supervisor.protocol import Call
from piply.tasks.attempt import Attempt
from piply.tasks.host import Host, HostScope

CONNECT_SECONDS = 8.0
GRACE_SECONDS = 5.0


class Launch(NamedTuple):
    attempt: Attempt
    host: Host
    scope: HostScope
    cwd: str
    env: dict[str, str]
    """The process's environment. A type may add to it."""

    @property
    def task(self) -> Spec:
        return self.attempt.task

    def file(self) -> Path:
        """The file that the task's `path` names."""
        return existing_file(self.scope, self.task["path"])

    def arguments(self) -> list[str]:
        return [word for argument in self.task.get("args", ()) for word in self.scope.words(argument)]

    def client_call(self, module: str, preload: tuple[str, ...] = (), **kwargs: Any) -> Call:
        """Call `perform` in one of `clients/`. The warm helper imports it once for all tasks."""
        name = f"piply.tasks.clients.{module}"
        kwargs["hidden"] = sorted(self.scope.hidden)
        return Call(sys.executable, "perform", name, kwargs=kwargs, preload=(name, *preload))


def existing_file(scope: HostScope, template: str) -> Path:
    path = scope.path(template)
    if not path.is_file():
        raise InputError(f"{path} does not exist on this machine.")
    return path


def ca_file(spec: Spec, scope: HostScope) -> str | None:
    return str(existing_file(scope, spec["ca_file"])) if "ca_file" in spec else None


def require(purpose: str, packages: dict[str, str]) -> None:
    """Check, without importing them, for optional modules. `packages` says what installs each."""
    if missing := [package for module, package in packages.items() if find_spec(module) is None]:
        raise InputError(f"{purpose} needs more packages. Run: {install_command(sys.executable, *missing)}")


def install_command(python: str, *packages: str) -> str:
    from shlex import join

    return join([python, "-m", "pip", "install", *packages])
