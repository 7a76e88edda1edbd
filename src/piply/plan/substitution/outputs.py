"""Finds what `{outputs.TASK.key}` names."""

import json
from collections.abc import Mapping
from typing import Any

from piply.errors import InputError, did_you_mean
from piply.supervisor.protocol import Output


def read_output(outputs: Mapping[str, Output], path: str) -> Any:
    """Task ids may hold dots, so the longest id that `path` starts with is the task."""
    written = f"{{outputs.{path}}}"
    task = path
    while task and task not in outputs:
        task = task.rpartition(".")[0]
    if not task:
        hint = did_you_mean(path.partition(".")[0], outputs)
        raise InputError(
            f"{written} names no output: only a task upstream of this one that succeeded has one.{hint}"
        )
    output = outputs[task]
    if output.cut:
        raise InputError(f"{written} was cut at the limit of 1 MB. Pass large data in a file.")
    if output.json is None:
        raise InputError(
            f"{written} is not JSON of at most 1 MB: all that {task} returns must be, with no NaN, set, "
            "array or object in it. A function can read it from its `context`."
        )
    value = json.loads(output.json)
    for key in path[len(task) :].split(".")[1:]:
        value = _child(value, key, written)
    return value


def _child(value: Any, key: str, written: str) -> Any:
    if isinstance(value, str):
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            raise InputError(
                f"{written} cannot be read: '{key}' is asked of text that is not JSON."
            ) from None
    if isinstance(value, dict) and key in value:
        return value[key]
    if isinstance(value, list) and key.isdecimal() and len(key) < 10 and int(key) < len(value):
        return value[int(key)]
    hint = did_you_mean(key, value) if isinstance(value, dict) else ""
    raise InputError(f"{written} cannot be read: the output has no '{key}'.{hint}")
