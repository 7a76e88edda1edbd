"""Whether there is a broker to talk to. This imports neither Celery nor Redis."""

import os
from importlib.util import find_spec

from piply.errors import InputError
from piply.store.folder import StateFolder
from piply.tasks.valuefiles import ValueFiles

VARIABLE = "PIPLY_BROKER"


def configured(folder: StateFolder) -> str | None:
    """The broker's URL, from the environment or else the project's `.env`."""
    if VARIABLE in os.environ:
        return os.environ[VARIABLE] or None
    return (ValueFiles().read(f"{folder.project}/.env") or {}).get(VARIABLE) or None


def required(folder: StateFolder) -> str:
    if not (url := configured(folder)):
        raise InputError(f"{VARIABLE} is not set: set it to the URL of a Redis, such as redis://host:6379/0")
    if not (find_spec("celery") and find_spec("redis")):
        raise InputError("workers need more packages: run `pip install 'piply[celery]'`")
    return url
