"""Where `${secret:NAME}` comes from, and which other values deserve masking."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from urllib.parse import unquote

from piply.errors import InputError, did_you_mean
from piply.manifest.resource import Spec
from piply.plan.values import Scope

COMMAND_SECONDS = 60
LISTED_BACKENDS = frozenset({"env", "file"})
"""Backends that can list what they hold. The others are asked by name, which may be slow."""

OWN_VARIABLES = frozenset(
    {"PIPLY_API_TOKEN", "PIPLY_READ_TOKEN", "PIPLY_AUTH_PASSWORD", "PIPLY_WEBHOOK_SECRET", "PIPLY_BROKER"}
)

_SENSITIVE_NAME = re.compile(
    r"(PASSWORD|PASSWD|PASSPHRASE|SECRET|TOKEN|(^|_)PASS|_PWD|(API|ACCESS|PRIVATE|SECRET)_?KEY)$", re.I
)
_URL_PASSWORD = re.compile(r"://[^/:\s]*:([^\s/]+)@|[?&;](?:password|pwd)=([^&;\s]+)", re.I)


def _url_passwords(url: str) -> Iterator[str]:
    for match in _URL_PASSWORD.finditer(url):
        yield from {match[1] or match[2], unquote(match[1] or match[2])}


def sensitive_parts(name: str, value: str) -> Iterator[str]:
    """What to mask of an environment variable."""
    parts = [value] if _SENSITIVE_NAME.search(name) else _url_passwords(value)
    return filter(is_distinctive, parts)


def is_distinctive(value: str) -> bool:
    """Masking every `1` or `true` would damage logs and outputs, and hide nothing."""
    return len(value) >= 4 and value.lower() not in ("true", "false", "none", "null")


def _secret_variables(backend: Spec, environment: Mapping[str, str]) -> dict[str, str]:
    """For an `env` backend: the variable that holds each secret."""
    prefix, keys = backend.get("prefix"), backend.get("keys") or {}
    found = (
        {name.removeprefix(prefix): name for name in environment if name.startswith(prefix)} if prefix else {}
    )
    found.update(keys if isinstance(keys, dict) else zip(keys, keys, strict=True))
    return {secret: variable for secret, variable in found.items() if variable in environment}


class Secrets:
    """The backends of one task or sensor, as they are when it starts."""

    def __init__(
        self,
        backends: Sequence[Spec],
        environment: Mapping[str, str],
        read_file: Callable[[str], Mapping[str, str]],
        cwd: str,
    ) -> None:
        self._backends = backends
        self._environment = environment
        self._cwd = cwd
        self._failures: list[str] = []
        self.listed: dict[str, str] = {}
        self.variables: set[str] = set()
        """Environment variables that hold secrets, which tasks do not inherit."""
        for backend in backends:
            if backend["backend"] == "env":
                names = _secret_variables(backend, environment)
                self.variables.update(names.values())
                self.listed.update((secret, environment[name]) for secret, name in names.items())
            elif backend["backend"] == "file":
                self._list_file(backend["path"], read_file)

    def _list_file(self, path: str, read_file: Callable[[str], Mapping[str, str]]) -> None:
        try:
            self.listed.update(read_file(path))
        except InputError as error:  # It only concerns the tasks that ask for a secret.
            self._failures.append(str(error))

    def get(self, name: str) -> str:
        if name in self.listed:
            return self.listed[name]
        failures = list(self._failures)
        for backend in self._backends:
            try:
                if (value := self._ask(backend, name)) is not None:
                    return value
            except InputError as error:
                failures.append(str(error))
        raise InputError(f"secret {name} is not set. {' '.join(failures) or self._advice(name)}")

    def _ask(self, backend: Spec, name: str) -> str | None:
        kind = backend["backend"]
        if kind in LISTED_BACKENDS:
            return None
        if kind == "command":
            return self._run(backend["command"], name, backend.get("timeout", COMMAND_SECONDS))
        from piply.tasks.clients.plugin import get_secret

        return get_secret(Scope({}, {}, environment=self._environment.get).tree(backend), name)

    def _run(self, command: str, name: str, seconds: float) -> str:
        import subprocess

        scope = Scope({}, {"name": name}, environment=self._environment.get)
        script, carried = scope.shell(command)
        try:
            result = subprocess.run(
                ["/bin/sh", "-c", script],
                input=b"",
                capture_output=True,
                cwd=self._cwd,
                env={**self._environment, **carried},
                timeout=seconds,
            )
        except subprocess.TimeoutExpired:
            raise InputError(f"The secrets command gave no answer in {seconds:g} s.") from None
        value = result.stdout.decode(errors="surrogateescape").removesuffix("\n")
        if result.returncode or not value:
            complaint = result.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            outcome = f"exited with {result.returncode}" if result.returncode else "printed nothing"
            raise InputError(f"The secrets command {outcome}{': ' + complaint if complaint else '.'}")
        return value

    def _advice(self, name: str) -> str:
        if not self._backends:
            return "Declare a backend under `secrets` in the Workspace."
        places = [
            f"the variable {backend['prefix']}{name}"
            if backend.get("prefix")
            else backend.get("path", f"the {backend['backend']} backend")
            for backend in self._backends
        ]
        return f"Looked in {', '.join(places)}.{did_you_mean(name, self.listed)}"
