"""This machine's side of a task, sensor or alert: its environment, `.env` files, secrets and paths."""

import os
import sys
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path

from piply.errors import InputError, did_you_mean
from piply.manifest.resource import Spec
from piply.plan.values import Scope
from piply.store.folder import StateFolder
from piply.supervisor.masking import mask
from piply.supervisor.protocol import Output
from piply.tasks.secrets import OWN_VARIABLES, Secrets, is_distinctive, sensitive_parts
from piply.tasks.valuefiles import ValueFiles

# What an enclosing piply task was told about itself.
_ENCLOSING_TASK = frozenset({"PIPLY_CONTEXT_JSON", "PIPLY_CONTEXT_FILE"})
_INTERPRETER_FOLDER = os.path.dirname(sys.executable)


class Host:
    """Safe to share between threads."""

    def __init__(self, folder: StateFolder, environ: Mapping[str, str]) -> None:
        self.folder = folder
        self.environ = {name: value for name, value in environ.items() if name not in _ENCLOSING_TASK}
        self._files = ValueFiles()
        self._started_in = os.getcwd()
        self._project = str(folder.project)
        self._own_secrets = {
            part for name in OWN_VARIABLES for part in sensitive_parts(name, environ.get(name, ""))
        }
        # Building a Path costs more than all the rest of preparing a task.
        self.locate = lru_cache(maxsize=1024)(self._locate)
        self.artifacts = lru_cache(maxsize=1024)(lambda run_id: str(folder.artifacts(run_id)))

    def _locate(self, recorded: str, commit: str | None) -> str:
        return os.path.normpath(self.folder.locate(recorded, commit))

    def scope(
        self,
        owner: Spec,
        authored: Mapping[str, str],
        data: Mapping[str, str | list[str]],
        *,
        secrets: Sequence[Spec] = (),
        connections: Mapping[str, str] = {},
        commit: str | None = None,
        outputs: Mapping[str, Output] = {},
    ) -> "HostScope":
        """Values for `owner`: a task, sensor or definition, read for `folder`, `dotenv` and `env_file`."""
        data = {"project_root": self._project, **data}
        folders = [self._started_in, self._project]
        folders += (self.locate(path, commit) for path in owner.get("dotenv", ()))
        files = [self._files.read(f"{folder}/.env") or {} for folder in dict.fromkeys(folders)]
        environment: dict[str, str] = {}
        for layer in (*files, self.environ):
            environment.update(layer)

        def read(recorded: str) -> Mapping[str, str]:
            spelled = Scope(authored, data, environment=environment.get).text(recorded)
            return self._required_file(spelled, commit)

        for recorded in owner.get("env_file", ()):
            files.append(read(recorded))
            environment.update(files[-1])
        base = self.locate(owner.get("folder", "."), commit)
        backends = Secrets(secrets, environment, read, base)
        hidden = self._own_secrets.union(filter(is_distinctive, backends.listed.values()))
        for values in files:
            for name, value in values.items():
                hidden.update(_sensitive(name, value), _sensitive(name, environment[name]))
        scope = HostScope(authored, data, outputs, base, environment, backends, connections, hidden)
        scope.env_files = files
        return scope

    def _required_file(self, recorded: str, commit: str | None) -> Mapping[str, str]:
        path = self.locate(os.path.expanduser(recorded), commit)
        values = self._files.read(path)
        if values is None:
            raise InputError(f"{path} does not exist.")
        return values


@lru_cache(maxsize=4096)
def _sensitive(name: str, value: str) -> tuple[str, ...]:
    return tuple(sensitive_parts(name, value))


class _Outside:
    """Reads variables and secrets, and adds what must be masked to `hidden`."""

    def __init__(self, environment: Mapping[str, str], backends: Secrets, hidden: set[str]) -> None:
        self._environment = environment
        self._backends = backends
        self._hidden = hidden
        self._fetched: dict[str, str] = {}

    def variable(self, name: str) -> str | None:
        value = self._environment.get(name)
        if value:
            self._hidden.update(_sensitive(name, value))
        return value

    def secret(self, name: str) -> str:
        if name not in self._fetched:
            value = self._fetched[name] = self._backends.get(name)
            self._hidden.update(filter(None, [value]), _sensitive("", value))
        return self._fetched[name]


class HostScope(Scope):
    """A scope that also finds files and connections, and remembers what must never be shown."""

    def __init__(
        self,
        authored: Mapping[str, str],
        data: Mapping[str, str | list[str]],
        outputs: Mapping[str, Output],
        base: str,
        environment: Mapping[str, str],
        secrets: Secrets,
        connections: Mapping[str, str],
        hidden: set[str],
    ) -> None:
        # Not its own methods: that cycle would keep each task's values in memory until the next collection.
        outside = _Outside(environment, secrets, hidden)
        super().__init__(authored, data, outputs, outside.variable, outside.secret)
        self.base = base
        """The folder that relative paths start from."""
        self.hidden = hidden
        """What to mask. It grows as secrets are read."""
        self.env_files: Sequence[Mapping[str, str]] = ()
        """What each `.env` and `env_file` declares."""
        self._host_environment = environment
        self._backends = secrets
        self._connections = connections

    def hide_if_distinctive(self, value: str) -> str:
        if is_distinctive(value):
            self.hidden.add(value)
        return value

    def mask(self, text: str) -> str:
        """`text` without the secrets known so far. Use it on every message that is stored or shown."""
        return mask(text, self.hidden)

    def secrets_in(self, template: str) -> dict[str, str]:
        """The value of each secret that a template uses, by its placeholder."""
        values = {hole: self.value(hole) for hole in self.outside(template)}
        return {hole.written: value for hole, value in values.items() if self.mask(value) != value}

    def path(self, template: str) -> Path:
        return Path(self.base, os.path.expanduser(self.text(template)))

    def connection(self, template: str) -> str:
        """The URL that a `connection` key means: itself, or the Workspace's entry for `@name`."""
        if template.startswith("@"):
            name = self.text(template[1:])
            if name not in self._connections:
                raise InputError(f"no connection is named '{name}'.{did_you_mean(name, self._connections)}")
            template = self._connections[name]
        return self.location(template)

    def location(self, template: str) -> str:
        """A URL, whose password is masked from now on."""
        url = self.url(template)
        self.hidden.update(_sensitive("", url))
        return url

    def process_environment(self, env: Mapping[str, str] = {}) -> dict[str, str]:
        """What a child process gets, with the `env` of its manifest on top."""
        environment = dict(self._host_environment)
        for name in (*OWN_VARIABLES, *self._backends.variables):
            environment.pop(name, None)
        environment.setdefault("PYTHONUNBUFFERED", "1")
        for name, template in env.items():
            environment[name] = self.text(template)
        environment["PATH"] = f"{environment.get('PATH', os.defpath)}:{_INTERPRETER_FOLDER}"
        return environment
