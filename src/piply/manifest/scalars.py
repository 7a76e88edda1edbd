"""The shapes of single values, and how typed text becomes each of them."""

import json
import math
import re
from typing import Any

from piply.errors import did_you_mean
from piply.manifest.shapes import Quoted, Scalar, Tree
from piply.manifest.text import composed
from piply.manifest.units import parse_age, parse_duration

BOOLEAN_WORDS = {
    **dict.fromkeys(("true", "yes", "on", "1"), True),
    **dict.fromkeys(("false", "no", "off", "0"), False),
}

_JSON_WORDS = {"true": True, "True": True, "TRUE": True, "false": False, "False": False, "FALSE": False}
_JSON_NUMBER = r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?"
_NOT_FINITE = r"[-+]?\.(inf|Inf|INF|nan|NaN|NAN)"
_PRIORITIES = {"lowest": -2, "low": -1, "normal": 0, "high": 1, "higher": 2, "highest": 3, "critical": 5}
_LONGEST_NAME = 128
_BILLION = 10**9
_ANY_SCALAR = {"type": ["string", "number", "boolean"]}


def shown(text: str) -> str:
    return repr(text if len(text) <= 60 else f"{text[:60]}...")


def any_case(*words: str) -> dict[str, Any]:
    """A schema from which an editor completes the words, and which takes them in any case."""
    spelled = ("".join(f"[{c.lower()}{c.upper()}]" if c.isalpha() else c for c in word) for word in words)
    return {"anyOf": [{"enum": list(words)}, {"type": "string", "pattern": f"^({'|'.join(spelled)})$"}]}


def choice(*words: str) -> Scalar:
    by_folded = {word.lower(): word for word in words}
    label = f"one of {', '.join(words)}"

    def parse(text: str) -> str:
        if word := by_folded.get(text.strip().lower()):
            return word
        raise ValueError(f"must be {label}, not {shown(text)}.{did_you_mean(text, words)}")

    return Scalar(label, any_case(*words), parse)


def integer(least: int, most: int = _BILLION) -> Scalar:
    label = f"a whole number from {least}" + (f" to {most}" if most != _BILLION else " up")

    def parse(text: str) -> int:
        if not re.fullmatch(r"[-+]?[0-9]{1,18}", text.strip()) or int(text) < least:
            raise ValueError(f"must be {label}, not {shown(text)}")
        if int(text) > most:
            raise ValueError(f"must be {most} at most, not {text}")
        return int(text)

    schema = {"type": ["integer", "string"], "minimum": least, "maximum": most, "pattern": "^[-+]?[0-9]+$"}
    return Scalar(label, schema, parse)


def name(text: str) -> str:
    """Letters of any script, digits, `_`, `-` and `.`: safe in a URL, in KIND/NAME and as an argument."""
    if not f"_{text}".replace("-", "_").replace(".", "_").isidentifier() or text[:1] in "-.":
        advice = "use letters, digits, '_' and, except at the start, '-' and '.'"
        raise ValueError(f"{shown(text)} cannot be a name: {advice}")
    if len(text) > _LONGEST_NAME:
        raise ValueError(f"{shown(text)} is longer than a name's limit of {_LONGEST_NAME} characters")
    return composed(text)


def task_id(text: str) -> str:
    return name(text.rstrip("*") or text)


def variable_name(text: str) -> str:
    if not text or "=" in text or len(text.split()) != 1:
        raise ValueError(
            f"{shown(text)} cannot be a variable's name: write NAME: value, without spaces or '='"
        )
    return composed(text)


def is_false(text: str) -> bool:
    return BOOLEAN_WORDS.get(text.strip().lower()) is False


def _boolean(text: str) -> bool:
    if text.strip().lower() not in BOOLEAN_WORDS:
        raise ValueError(f"must be true or false, not {shown(text)}")
    return not is_false(text)


def _priority(text: str) -> int:
    word = text.strip().lower()
    if word in _PRIORITIES:
        return _PRIORITIES[word]
    if word and not word.strip("*"):
        return len(word)
    if re.fullmatch(r"[-+]?[0-9]{1,9}", word):
        return int(word)
    levels, near = ", ".join(_PRIORITIES), did_you_mean(word, _PRIORITIES)
    raise ValueError(f"must be a whole number, stars or one of {levels}, not {shown(text)}.{near}")


def _positive(seconds: float) -> float:
    if seconds < 0.001:
        raise ValueError("must be longer than zero")
    return seconds


def filled(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be empty")
    return str(text)


def _function(text: str) -> str:
    place, function = split_function(text)
    if not place or not ("{" in function or all(map(str.isidentifier, function.split(".")))):
        raise ValueError(f"must name a function as pkg.mod:fn or file.py:fn, not {shown(text)}")
    return str(text)


def split_function(reference: str) -> tuple[str, str]:
    """The module or file, and the function, of `pkg.mod:fn`, `pkg.mod.fn`, `file.py:fn` or `file.py::fn`."""
    if ":" not in reference and reference.endswith(".py"):
        return reference, ""
    place, _, function = reference.strip().rpartition(":" if ":" in reference else ".")
    return place.rstrip(":"), function


def function_keys(reference: str) -> dict[str, str]:
    """A reference as a task's keys: `function`, and `path` or `module`."""
    place, function = split_function(reference)
    return {"path" if place.endswith(".py") or "/" in place else "module": place, "function": function}


def json_value(value: Any) -> Any:
    """Unquoted text that JSON would read as a number or a boolean becomes one. `007` and `NO` stay text."""
    if isinstance(value, dict):
        return {key: json_value(item) for key, item in value.items()}
    if isinstance(value, list):
        return [json_value(item) for item in value]
    if value is None:
        return None
    return str(value) if isinstance(value, Quoted) else _json_scalar(value)


def _json_scalar(text: str) -> Any:
    if text in _JSON_WORDS:
        return _JSON_WORDS[text]
    numeric = re.fullmatch(_JSON_NUMBER, text)
    if re.fullmatch(_NOT_FINITE, text) or (numeric and not math.isfinite(float(text))):
        raise ValueError(f"JSON has no number {shown(text)}: put it in quotes to pass it as text")
    return json.loads(text) if numeric else text


def lossless_value(value: Any) -> Any:
    """JSON's types where they can be spelled back exactly: `5` is a number and `1.10` is text."""
    if isinstance(value, dict):
        return {key: lossless_value(item) for key, item in value.items()}
    if isinstance(value, list):
        return [lossless_value(item) for item in value]
    typed = json_value(value)
    return typed if value is None or json.dumps(typed) == value else str(value)


_WITH_UNITS = "([0-9.]+ ?([mM][sS]|[wdhmsWDHMS]) ?)+"
_DURATION_SCHEMA = {"type": ["number", "string"], "pattern": f"^([0-9.]+|{_WITH_UNITS})$"}
_DURATION_LABEL = "a duration such as 30, 500ms, 5m or 1h30m"

TEXT = Scalar("text", _ANY_SCALAR)
FILLED = Scalar("text", {**_ANY_SCALAR, "minLength": 1}, filled)
NAME = Scalar("a name", {**_ANY_SCALAR, "pattern": r"^[^-.\s/:*?#%][^\s/:*?#%]*$"}, name)
TASK_ID = Scalar("a task's id", _ANY_SCALAR, task_id)
FUNCTION = Scalar(
    "a function, as pkg.mod:fn or file.py:fn", {"type": "string", "pattern": ".[:.]."}, _function
)
BOOLEAN = Scalar(
    "true or false",
    {"anyOf": [{"enum": [True, False, 1, 0]}, any_case(*BOOLEAN_WORDS)["anyOf"][1]]},
    _boolean,
)
DURATION = Scalar(
    _DURATION_LABEL, {**_DURATION_SCHEMA, "exclusiveMinimum": 0}, lambda text: _positive(parse_duration(text))
)
AGE = Scalar(
    "a duration with its unit, such as 30d",
    {"type": "string", "pattern": f"^{_WITH_UNITS}$"},
    lambda text: _positive(parse_age(text)),
)
DELAY = Scalar(_DURATION_LABEL, {**_DURATION_SCHEMA, "minimum": 0}, parse_duration)
PRIORITY = Scalar(
    "a whole number, stars or a level",
    {"anyOf": [{"type": ["integer", "string"], "pattern": r"^(\*+|[-+]?[0-9]+)$"}, any_case(*_PRIORITIES)]},
    _priority,
)
JSON = Tree("any JSON value", json_value)
PLUGIN_VALUE = Tree("whatever the plugin takes", lossless_value)
