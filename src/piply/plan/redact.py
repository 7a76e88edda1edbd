"""Hides credentials that were written into a manifest, wherever a spec or a definition is shown.

A reference such as `${secret:NAME}` is no credential, and stays.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from piply.manifest.resource import KeyPath

HIDDEN = "<hidden>"

_NAME = (
    r"(?:passw(?:or)?d|passphrase|(?<![a-z])(?:pass|pwd|sig)|secret|token|credentials?|authorization|cookie"
    r"|signature|(?:api|access|private|secret|account|auth)[-_]?key)"
)
_SECRET_KEY = re.compile(rf"{_NAME}$", re.IGNORECASE)
_VALUE = r"""("[^"\n]{1,4096}"|'[^'\n]{1,4096}'|[^\s&;"']+)"""
# In each, group 1 is the credential.
_IN_TEXT = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"://(?:\$\{[\w:]{1,128}\}|[^\s/:@]){0,256}+:(?!\d{1,5}[/?])([^\s\"']{1,2048})@",
        r"://([\w.~%-]{20,256})@",
        r"(?:hooks\.slack\.com|discord(?:app)?\.com/api/webhooks|webhook\.office\.com)/([^\s\"']+)",
        r"\b(?:bearer|authorization: *(?:basic|token)) +([^\s\"']+)",
        rf"{_NAME}(?:=|[\"']: ?){_VALUE}",
        rf"(?<!\S)--[\w-]{{0,64}}{_NAME} +(?!-){_VALUE}",
        r"(?<!\S)(?:-u|--user) +[\"']?[^\s:]{1,256}:([^\s\"']+)",
    )
]
_AFTER_HOST = re.compile(r"^(?:https?://[^/]*/|(?!https?:)\w+://)(.+)")
_REFERENCE = re.compile(r"""["']?(?:\w+ )?(?:\$?\{[\w.:/-]+\}|\$[A-Z_][A-Z\d_]*|\$\(.*)["']?""")


def redact(value: Any, path: KeyPath = ()) -> Any:
    """A copy of a JSON value that is safe to show. `path` is where in a spec it lies."""
    if isinstance(value, dict):
        return {key: redact(item, (*path, key)) for key, item in value.items()}
    if isinstance(value, list):
        # In `args: [--password, hunter2]` the flag names the next item.
        return [
            redact(item, (*path, flag) if isinstance(flag, str) and flag.startswith("--") else path)
            for flag, item in zip([None, *value], value, strict=False)
        ]
    return _text(value, path) if isinstance(value, str) else value


def restore(shown: Any, original: Any, redacted: Any) -> Any:
    """Put back what `redacted` hides of `original`, wherever `shown` still has it so."""
    if isinstance(shown, dict) and isinstance(original, dict):
        return {key: restore(item, original.get(key), redacted.get(key)) for key, item in shown.items()}
    return original if shown == redacted else shown


def hidden_places(value: Any, path: KeyPath = ()) -> Iterator[KeyPath]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from hidden_places(item, (*path, key))
    elif isinstance(value, str) and HIDDEN in value:
        yield path


@lru_cache(maxsize=4096)  # The deployments of a template repeat its text.
def _text(text: str, path: KeyPath) -> str:
    names = [str(key) for key in path if key != "default"]
    # An entity named `token` lists parts of task ids.
    is_secret = names and _SECRET_KEY.search(names[-1]) and names[-2:-1] != ["entities"]
    if text and is_secret and not _REFERENCE.fullmatch(text):
        return HIDDEN
    for pattern in [_AFTER_HOST, *_IN_TEXT] if path[:1] == ("notify",) else _IN_TEXT:
        text = pattern.sub(_hide, text)
    return text


def _hide(match: re.Match[str]) -> str:
    if _REFERENCE.fullmatch(match[1]):
        return match[0]
    return match[0][: match.start(1) - match.start()] + HIDDEN + match[0][match.end(1) - match.start() :]
