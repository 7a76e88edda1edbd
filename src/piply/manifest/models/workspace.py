"""The keys of the Workspace."""

from piply.manifest import plugins, scalars
from piply.manifest.models import shared
from piply.manifest.resource import Spec
from piply.manifest.scalars import AGE, DURATION, FILLED, NAME, TEXT, integer
from piply.manifest.shapes import Either, Key, Keys, ListOf, MapOf, MisfitError, Record, Typed

_BACKENDS: dict[str, Keys] = {
    "env": {
        "prefix": Key(FILLED, "`${secret:NAME}` is the environment variable of this prefix and NAME."),
        "keys": Key(
            Either(
                "a list or a mapping", scalar=ListOf(FILLED), sequence=ListOf(FILLED), mapping=MapOf(FILLED)
            ),
            "The environment variables that are secrets, or a mapping from a secret's name to its variable.",
        ),
    },
    "file": {"path": Key(FILLED, "A dotenv, JSON or YAML file of secrets.", required=True)},
    "command": {
        "command": Key(FILLED, "Prints one secret. `{name}` stands for the secret's name.", required=True),
        "timeout": Key(DURATION, "How long the command may take.", "1m"),
    },
}


def _check_backend(backend: Spec, _partial: bool) -> Spec:
    kind = backend["backend"]
    if kind == "inline":
        raise ValueError("a secret written here would be stored: move it to a file, and use `backend: file`")
    if kind == "env" and len(backend) == 1:
        raise ValueError("`backend: env` needs `prefix` or `keys`")
    if kind not in _BACKENDS and (faults := list(plugins.faults(_BACKEND, backend))):
        raise MisfitError(faults[0][0], " ".join(message for _, message in faults))
    return backend


_BACKEND = Typed(
    "secret",
    "backend",
    {"backend": Key(NAME, "env, file, command, or a plugin's backend.", required=True)},
    _BACKENDS,
    _check_backend,
)
_TIMEZONE = Key(FILLED, "The calendar of pipelines that name none, as an IANA name.", "UTC")
_VARIABLES = Key(shared.VARIABLES, "Values for `{name}` in every pipeline. They are pasted as written.")
_DEFAULTS = Record(
    {
        "python": shared.PYTHON,
        "env": Key(shared.VARIABLES, "Environment variables for every task."),
        "variables": _VARIABLES,
        "timezone": _TIMEZONE,
    }
)
_RETENTION = Record(
    {
        "older_than": Key(AGE, "Removes runs that ended longer ago than this."),
        "keep_last": Key(integer(0), "How many of each pipeline's newest runs always stay."),
    }
)

WORKSPACE = Record(
    {
        "title": Key(TEXT, "The name on the status page."),
        "workspace": Key(FILLED, "The folder that paths start from, relative to this file.", "."),
        "timezone": _TIMEZONE,
        "variables": _VARIABLES,
        "entities": Key(shared.ENTITIES, "Entities that every pipeline has."),
        "defaults": Key(_DEFAULTS, "What every pipeline starts from."),
        "secrets": Key(ListOf(_BACKEND), "Where `${secret:NAME}` is looked up."),
        "connections": Key(MapOf(FILLED, scalars.name), "Database URLs, for `@name`."),
        "pools": Key(MapOf(integer(1), scalars.name), "How many tasks of each pool may run at once."),
        "max_parallel_tasks": Key(integer(1), "How many tasks may run at once, in all runs together.", 32),
        "python": shared.PYTHON,
        "preload": shared.PRELOAD,
        "notify": shared.NOTIFY,
        "retention": Key(_RETENTION, "Which old runs to remove. By default nothing is."),
    }
)
