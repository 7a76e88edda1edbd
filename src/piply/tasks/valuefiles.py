"""Files of names and values (dotenv, JSON, YAML), parsed once for each change."""

import io
import json
import os
import re
import stat
import time
from collections.abc import Mapping
from typing import Any

from piply.errors import InputError
from piply.manifest.limits import TOO_DEEP
from piply.manifest.resource import Document
from piply.manifest.text import CURLY_QUOTE, ODD_SPACE, decode, lookalike

# A file this young can change again without its timestamp moving.
_UNSETTLED_SECONDS = 0.05
# The dotenv parser passes over a no-break space, but not over what it cannot see as a space.
_LOOKALIKE = rf"[^=]*?(?:(?!\s){ODD_SPACE}|=\s*{CURLY_QUOTE})"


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
        with open(path, "rb") as file:
            text = decode(file.read(), path)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    parser = {".json": _json, ".yaml": _yaml, ".yml": _yaml}.get(os.path.splitext(path)[1].lower(), _dotenv)
    tree = parser(text, path) if text.strip() else {}
    if not isinstance(tree, dict):
        raise InputError(f"{path} must hold a mapping of names to values.")
    return {
        name: str(value) if isinstance(value, str) else json.dumps(value)
        for name, value in tree.items()
        if value is not None
    }


def _dotenv(text: str, path: str) -> dict[str, str | None]:
    from dotenv.parser import parse_stream

    values = {}
    for binding in parse_stream(io.StringIO(text)):
        source = binding.original.string
        is_broken = binding.error or (binding.key and binding.value is None)
        odd = binding.key and not source.isascii() and re.match(_LOOKALIKE, source.lstrip())
        if is_broken or odd:
            # The parser counts the blank lines before an entry as part of it.
            line = binding.original.line + source[: -len(source.lstrip())].count("\n")
            cause = lookalike(odd[0][-1]) if odd else "expected NAME=value. Check this line's quotes"
            raise InputError(f"{path}:{line}: {cause}.")
        if binding.key:
            values[binding.key] = binding.value
    return values


def _json(text: str, path: str) -> Any:
    try:
        return json.loads(text, parse_int=str, parse_float=str)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}:{error.lineno}: invalid JSON: {error.msg}.") from None
    except RecursionError:
        raise InputError(f"{path}: {TOO_DEEP}.") from None


def _yaml(text: str, path: str) -> Any:
    from piply.manifest import syntax

    roots, problems = syntax.parse(Document(path, text.encode()), private=True)
    if problems:
        raise InputError(f"{str(problems[0]).rstrip('.')}.")
    if len(roots) > 1:
        raise InputError(f"{path}:{roots[1].line}: a second YAML document starts here. Keep one.")
    return roots[0].value if roots else {}
