"""Fills a request body. If it is JSON, data is escaped inside strings and is one value outside them."""

import json
import re
from typing import Any, NoReturn

from piply.errors import InputError
from piply.plan.substitution.template import HOLE, Lookup, Template, as_text

_STRING_OR_HOLE = re.compile(r'"(?:[^"\\]|\\.)*+"?|\0', re.DOTALL)
_PLAINLY_JSON = re.compile(r'[\s\[]*[{\[]\s*"')
_ESCAPE = re.compile(r"\\(?:u[0-9A-Fa-f]{0,3}\0|.)", re.DOTALL)


def render(template: Template, lookup: Lookup) -> str:
    values = map(lookup, template.holes)
    if not _is_json(template.text):
        return template.fill(map(as_text, values))
    if problem := misplaced(template):
        raise InputError(problem)
    fillings = []
    for token in _STRING_OR_HOLE.findall(template.text):
        if token == HOLE:
            fillings.append(_value(next(values)))
        else:
            fillings += [json.dumps(as_text(next(values)))[1:-1] for _ in range(token.count(HOLE))]
    return template.fill(fillings)


def misplaced(template: Template) -> str | None:
    """Why no value at all can go into one of the holes."""
    for escape in _ESCAPE.finditer(template.text):
        if escape[0].endswith(HOLE) and _is_json(template.text):
            hole = template.holes[template.text.count(HOLE, 0, escape.start())]
            return f"{hole.written} follows a backslash in JSON. Remove the backslash or double it."
    return None


def _is_json(text: str) -> bool:
    if _PLAINLY_JSON.match(text):
        return True
    blanked = _STRING_OR_HOLE.sub('""', text)
    return text.lstrip().startswith(("{", "[", '"')) and _parses(blanked)


def _value(value: Any) -> str:
    """Text that spells a number, boolean, null, array or object is that; other text is a string."""
    is_literal = isinstance(value, str) and value == value.strip() and value[:1] != '"' and _parses(value)
    return value if is_literal else json.dumps(value)


def _parses(text: str) -> bool:
    def refuse(constant: str) -> NoReturn:
        raise ValueError(constant)

    try:
        json.loads(text, parse_constant=refuse)
    except (ValueError, RecursionError):
        return False
    return True
