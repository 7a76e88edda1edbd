"""Names the usual causes of YAML that cannot be read, or that reads as something else than was meant."""

import re

from yaml import MarkedYAMLError, YAMLError
from yaml.reader import Reader, ReaderError

from piply.errors import Problem
from piply.manifest.limits import TOO_DEEP
from piply.manifest.resource import Document
from piply.manifest.text import CURLY_QUOTE, ODD_SPACE, lookalike

_ODD_SPACE = f"{ODD_SPACE}|^\u3000|\u3000$"
_VALUE_START = r"(: |- |[\[,]) *"
_CAUSES = (
    (r"^ *\t|^ *- *\t", "a tab cannot indent YAML: use spaces"),
    (_ODD_SPACE, lookalike("\u00a0")),
    (CURLY_QUOTE, lookalike("\u201c")),
    (r"^```", "this is a Markdown fence: remove it"),
    (r"^(<{7}|={7}|>{7})", "this is a marker of an unresolved merge conflict"),
    (_VALUE_START + r"\*(?![\w-])", "put a value that starts with '*' in quotes, as in \"* * * * *\""),
    (_VALUE_START + r"[@%`]", "put a value that starts with '@', '%' or '`' in quotes"),
    (r'"[^"]*\\[^"\\/nt]', "a backslash starts an escape inside double quotes: use single quotes"),
    (
        _VALUE_START + r"\{[\w.!]+\}|[\[{][^\"']*\{[\w.:!]+\}",
        'put a value with {braces} in quotes, as in "{name}/x"',
    ),
    (r"^[ -]*[\w.*-]+: +[^\s\"'\[{].*:( |$)", "put a value that holds ': ' in quotes"),
    (r"^[ -]*[\w.*-]+: +(\"[^\"]*\"|'[^']*') *[^\s#]", "quotes must go round the whole value"),
)


def in_unquoted(text: str) -> str | None:
    """What a word processor or a web page left in a key or value that YAML would take without complaint."""
    found = re.search(f"{_ODD_SPACE}|^{CURLY_QUOTE}", text)
    return lookalike(found[0]) if found else None


def explain(error: YAMLError, document: Document) -> Problem:
    if isinstance(error, ReaderError):
        line = document.content.count(b"\n", 0, error.position) + 1
        return Problem(
            document.file, line, f"this cannot be read as text ({error.reason}): save it as plain UTF-8"
        )
    assert isinstance(error, MarkedYAMLError)
    assert error.problem_mark
    stopped = error.problem_mark.line
    if "nesting depth" in str(error.problem):  # libyaml looks ahead, and can reach its own limit first.
        return Problem(document.file, stopped + 1, TOO_DEEP)
    began = error.context_mark.line if error.context_mark else stopped
    lines = _lines(document.content)
    # A line that is broken often shows only on the next one.
    for index in (stopped, stopped - 1, began):
        if cause := 0 <= index < len(lines) and _cause(lines[index], exact=index == stopped):
            return Problem(document.file, index + 1, cause)
    context = f" {error.context} from line {began + 1}" if error.context else ""
    advice = "Check the indentation, quotes and brackets."
    return Problem(document.file, stopped + 1, f"invalid YAML: {error.problem}{context}. {advice}")


def _cause(line: str, *, exact: bool) -> str | None:
    causes = _CAUSES if exact else _CAUSES[:2]
    return next((advice for pattern, advice in causes if re.search(pattern, line[:500])), None)


def _lines(content: bytes) -> list[str]:
    try:
        return str(Reader(content).prefix(len(content))).lstrip("\ufeff").splitlines()
    except ReaderError:
        return []
