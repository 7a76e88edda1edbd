"""The keys of a task."""

import json
import re
from typing import Any

from piply.manifest import scalars
from piply.manifest.models import shared
from piply.manifest.resource import Spec
from piply.manifest.scalars import (
    BOOLEAN,
    DELAY,
    DURATION,
    FILLED,
    FUNCTION,
    JSON,
    NAME,
    PRIORITY,
    TASK_ID,
    TEXT,
    choice,
    integer,
)
from piply.manifest.shapes import Either, Key, Keys, ListOf, MapOf, MisfitError, Record, Scalar, Tree, Typed


def _factor(text: str) -> float:
    if not re.fullmatch(r"[0-9]{1,3}(\.[0-9]+)?", text) or float(text) < 1:
        raise ValueError(f"must be a number from 1 to 999, not {scalars.shown(text)}")
    return float(text)


def _entity_choice(text: str) -> bool | list[str]:
    if text.lower() == "true":
        raise ValueError("must be false, a list of names or a mapping. Leave it out to use every entity.")
    return False if scalars.is_false(text) else [scalars.variable_name(text)]


_ENTITIES = Either(
    "false, a list of names or a mapping",
    scalar=Scalar("false or a name", {**FILLED.schema, "not": {"const": True}}, _entity_choice),
    sequence=ListOf(Scalar(FILLED.label, FILLED.schema, scalars.variable_name)),
    mapping=shared.ENTITIES,
)
_RETRY = Record(
    {
        "attempts": Key(integer(0), "Further tries: 2 means three at most.", 0),
        "delay_seconds": Key(DELAY, "The wait before the next try.", 0),
        "backoff": Key(
            Scalar(
                "a number from 1 up",
                {"type": ["number", "string"], "minimum": 1, "pattern": "^[0-9.]+$"},
                _factor,
            ),
            "Multiplies the wait after each try.",
            1,
        ),
    }
)
_TABLE = Record(
    {
        "table": Key(FILLED, "The table that the task makes.", required=True),
        "connection": Key(FILLED, "Its database, as a URL or `@name`. Default: the task's `connection`."),
    },
    partial=False,
)

_COMMON: Keys = {
    "type": Key(NAME, "python, cli, api, webhook, email, ssh, sql, notebook, or a plugin's type.", "python"),
    **shared.DESCRIPTIVE,
    "depends_on": Key(ListOf(TASK_ID), "The tasks that must end before this one starts."),
    "env": Key(shared.VARIABLES, "Environment variables, over the pipeline's."),
    "cwd": Key(FILLED, "The working directory. Default: a script's own folder, else where paths start."),
    "entities": Key(
        _ENTITIES, "`false` runs it once after all instances, a list picks names, a mapping adds its own."
    ),
    "enabled": Key(BOOLEAN, "`false` skips the task and its dependents.", True),
    "pool": Key(NAME, "One of the Workspace's `pools`, in which it takes a slot."),
    "priority": Key(PRIORITY, "Higher starts first among ready tasks. Stars after the id mean the same.", 0),
    "on_upstream_failure": Key(
        choice("skip", "fail", "continue"), "What it does when a dependency fails.", "skip"
    ),
    "retry": Key(_RETRY, "Tries this task alone again. Every attempt keeps its log."),
    "timeout": Key(DURATION, "After this long its whole process tree gets SIGTERM."),
    "kill_grace_period": Key(DELAY, "The time between SIGTERM and SIGKILL.", "5s"),
    "run_if": Key(FILLED, "A condition. When it is false, the task and its dependents are skipped."),
    "allow_failure": Key(
        BOOLEAN, "Keeps the run green when it fails. Dependents still see a failure.", False
    ),
    "artifacts": Key(ListOf(FILLED), "Globs of files to keep with the run."),
    "products": Key(
        ListOf(Either("a path, or a mapping with `table`", scalar=FILLED, mapping=_TABLE)),
        "The files, folders or tables that it makes. While they are fresh, it is `up_to_date`.",
    ),
    "inputs": Key(ListOf(FILLED), "Globs of files whose change makes its products stale."),
    "group": Key(NAME, "Tasks of one group run in one process and pass values in memory."),
    "ephemeral": Key(BOOLEAN, "The function stores nothing, and runs inside each task that needs it.", False),
    **shared.RUNTIME,
}

_PATH = Key(FILLED, "The script, program, SQL file or notebook.")
# Whether these are text or JSON depends on the keys beside them, so `_finish` converts them.
_ARGS = Key(
    ListOf(Tree("any value", lambda value: value)), "Arguments: text for a script, JSON for a function."
)
_COMMAND = Key(FILLED, "A shell command. Data in it stays data.")

_TYPES: dict[str, Keys] = {
    "python": {
        "path": _PATH,
        "module": Key(FILLED, "The module that holds `function`."),
        "function": Key(FILLED, "The function to call, in `path` or `module`. `async def` is awaited."),
        "call": Key(FUNCTION, "Short for `module` (or `path`) and `function`."),
        "args": _ARGS,
        "kwargs": Key(MapOf(JSON), "The function's keyword arguments, with JSON's types."),
    },
    "cli": {
        "command": _COMMAND,
        "shell": Key(FILLED, "The shell that runs `command`.", "sh"),
        "path": _PATH,
        "args": _ARGS,
    },
    "api": shared.REQUEST,
    "webhook": shared.REQUEST,
    "email": {
        "smtp_host": Key(FILLED, "The mail server.", "localhost"),
        "smtp_port": Key(shared.PORT, "Its port. Default: 587, or 465 with `tls`."),
        "smtp_security": Key(
            choice("starttls", "tls", "none"), "The encryption. Default: by port and password."
        ),
        "smtp_user": Key(TEXT, "The account to log in with."),
        "smtp_password": Key(TEXT, "Its password. Keep it in a secret."),
        "ca_file": shared.CA_FILE,
        "from": Key(FILLED, "The sender's address. Default: `smtp_user`, if it is one."),
        "to": Key(ListOf(FILLED), "The recipients' addresses."),
        "subject": Key(TEXT, "The subject line.", "Piply Notification"),
        "body": shared.BODY._replace(shape=TEXT),
    },
    "ssh": {**shared.SSH, "command": _COMMAND},
    "sql": {
        "connection": shared.CONNECTION,
        "path": _PATH,
        "query": Key(FILLED, "Statements to run in one transaction. Data in them is bound."),
    },
    "notebook": {
        "path": _PATH,
        "parameters": Key(MapOf(JSON), "Values for the notebook's parameters cell, with JSON's types."),
        "kernel": Key(FILLED, "The Jupyter kernel. Default: the task's `python`, for a Python notebook."),
    },
}


def _finish(task: Spec, partial: bool) -> Spec:
    if task.get("type", "python") not in (*_TYPES, None):
        return task
    if "call" in task:
        _spell_out_call(task, partial)
    if task.get("args"):
        task["args"] = [_argument(task, index, partial) for index in range(len(task["args"]))]
    return task


def _spell_out_call(task: Spec, partial: bool) -> None:
    call = task.pop("call")
    spelled: Spec = dict.fromkeys(("path", "module", "function")) if partial else {}
    if call is not None:
        if clash := [key for key in ("path", "module", "function") if task.get(key)]:
            raise MisfitError(("call",), f"says the same as '{clash[0]}': keep one of them")
        spelled |= scalars.function_keys(call)
    task |= {key: value for key, value in spelled.items() if task.get(key) is None}


def _argument(task: Spec, index: int, partial: bool) -> Any:
    value = task["args"][index]
    try:
        if task.get("function"):
            return scalars.json_value(value)
        if partial and "function" not in task and task.get("type") != "cli":
            return _either_argument(value)
        if not isinstance(value, str):
            raise ValueError("a script's argument must be text: put it in quotes")
        return str(value)
    except ValueError as error:
        raise MisfitError(("args", index), str(error)) from error


def _either_argument(value: Any) -> Any:
    """An override's argument, which must suit a script and a function alike: only the template knows."""
    typed = scalars.json_value(value)
    if isinstance(value, str) and typed != scalars.lossless_value(value):
        raise ValueError(
            f'is ambiguous in a deployment: write "{value}" for the text, or else {json.dumps(typed)}'
        )
    return typed


def _lift_stars(tasks: Spec, _partial: bool) -> Spec:
    """`extract***` is the task `extract` with priority 3."""
    lifted: Spec = {}
    for written, task in tasks.items():
        name = written.rstrip("*")
        if name in lifted:
            raise MisfitError((written,), f"the task '{name}' is declared twice: stars are not part of an id")
        lifted[name] = (
            task if name == written or task is None else {"priority": len(written) - len(name), **task}
        )
    return lifted


def _starred_id(text: str) -> str:
    return scalars.task_id(text) + text[len(text.rstrip("*")) :]


TASK = Typed("task", "type", _COMMON, _TYPES, _finish)
TASKS = MapOf(TASK, _starred_id, anchors=True, finish=_lift_stars)
