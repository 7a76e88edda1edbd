"""kubectl's label selectors: `a=b`, `a!=b`, `a`, `!a`, `a in (b,c)` and `a notin (b,c)`, joined by commas."""

import re
from collections.abc import Callable, Mapping

from piply.errors import InputError

Matcher = Callable[[Mapping[str, str]], bool]

_TERM = r"""(?x) \s*+ (?P<absent>!)? \s*+ (?P<key>[^\s,=!()]++)
    (?: \s*+ (?P<operator>==?|!=) (?P<value>[^,=!()]*+)
      | \s++ (?P<among>in|notin) \s*+ \( (?P<values>[^()]*+) \) )?
    \s*+ (?: ,(?=.) | \Z )"""


def matcher(selector: str) -> Matcher:
    terms = []
    position = 0
    while position < len(selector):
        term = re.compile(_TERM).match(selector, position)
        if not term or (term["absent"] and (term["operator"] or term["among"])):
            raise InputError(
                f"cannot read the label selector at '{selector[position:][:80]}'. "
                "Write terms such as team=billing, team!=ops, tier in (a,b) or !draft, joined by commas."
            )
        terms.append(_test(term))
        position = term.end()
    return lambda labels: all(test(labels) for test in terms)


def _test(term: re.Match[str]) -> Matcher:
    key = term["key"]
    if not (term["operator"] or term["among"]):
        return lambda labels: (key in labels) != bool(term["absent"])
    values = {value.strip() for value in (term["values"].split(",") if term["among"] else [term["value"]])}
    negated = term["operator"] == "!=" or term["among"] == "notin"
    return lambda labels: (labels.get(key) in values) != negated
