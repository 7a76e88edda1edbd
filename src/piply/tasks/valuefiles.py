"""Files of names and values (dotenv, JSON, YAML), parsed once for each change."""

import io
import json
import os
import stat
import time
from collections.abc import Mapping
from typing import Any

from piply.errors import InputError

# A file this young can change again without its timestamp moving.
_UNSETTLED_SECONDS = 0.05


class ValueFiles:
    def __init__(self) -> None:
        self._parsed: dict[str, tuple[tuple[int, int, int], Mapping[str, str]]] = {}

    def read(self, path: str) -> Mapping[str, str] | None:
        """What the file holds now, or None if there is no such file."""
        try:
            status = os.stat(path)
        except OSError:
            return None
        if not stat.S_ISREG(status.st_mode):  # `.env` is also a common name for a virtualenv.
            return None
        version = (status.st_ino, status.st_size, status.st_ctime_ns)
        known = self._parsed.get(path)
        if known and known[0] == version:
            return known[1]
        settled = time.time() - status.st_ctime > _UNSETTLED_SECONDS
        values = _parse(path)
        if settled:
            self._parsed[path] = (version, values)
        return values


def _parse(path: str) -> dict[str, str]:
    """No message here quotes the file: any line of it may be a secret."""
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    parser = {".json": _json, ".yaml": _yaml, ".yml": _yaml}.get(os.path.splitext(path)[1].lower(), _dotenv)
    tree = parser(text, path) if text.strip() else {}
    if not isinstance(tree, dict):
        raise InputError(f"{path} must hold a mapping of names to values.")
    return {
        name: value if isinstance(value, str) else json.dumps(value)
        for name, value in tree.items()
        if value is not None
    }


def _dotenv(text: str, path: str) -> dict[str, str | None]:
    from dotenv.parser import parse_stream

    values = {}
    for binding in parse_stream(io.StringIO(text)):
        if binding.error or (binding.key and binding.value is None):
            # The parser counts the blank lines before an entry as part of it.
            source = binding.original.string
            line = binding.original.line + source[: -len(source.lstrip())].count("\n")
            raise InputError(f"{path}:{line}: expected NAME=value. Check this line's quotes.")
        if binding.key:
            values[binding.key] = binding.value
    return values


def _json(text: str, path: str) -> Any:
    try:
        return json.loads(text, parse_int=str, parse_float=str)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}:{error.lineno}: invalid JSON: {error.msg}.") from None


def _yaml(text: str, path: str) -> Any:
    import yaml

    try:
        # BaseLoader leaves `007` and `NO` as they were typed.
        return yaml.load(text, yaml.BaseLoader) or {}
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        raise InputError(f"{path}:{mark.line + 1 if mark else 1}: invalid YAML.") from None
