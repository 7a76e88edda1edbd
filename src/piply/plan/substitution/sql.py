"""Fills SQL. Data is bound; where SQL takes no parameter, only a value that cannot be syntax is written."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from piply.errors import InputError
from piply.plan.substitution.sql_tokens import Token, statements, tokens
from piply.plan.substitution.template import (
    HOLE,
    Lookup,
    Placeholder,
    Template,
    as_text,
    interleave,
)

Statement = tuple[list[str], list[Any]]
"""Literal pieces, and the values to bind between them."""


class _Rule(NamedTuple):
    """What may be written into a part of a statement that cannot be bound."""

    allowed: re.Pattern[str]
    where: str
    what: str

    def check(self, value: str, hole: Placeholder) -> str:
        if self.allowed.fullmatch(value):
            return value
        raise InputError(
            f"{hole.written} is part of {self.where}, where SQL cannot bind it, so its value can only be "
            f"{self.what}. Use it as a value in a query, or put the text in `variables`, which are pasted."
        )


_NAME = _Rule(re.compile(r"\w+"), "a name", "letters, digits and _")
_BODY = _Rule(re.compile(r"\w+(?:[.:+-]\w+)*"), "a dollar-quoted body", "a word, a number or a date")
_CONSTANT = _Rule(
    re.compile(r"""[^'"`\\;*$\]\0-\x1f\ud800-\udfff]*"""),
    "a constant",
    "one line without quotes, backslashes or ; * $ ]",
)
_QUOTED_NAME = _CONSTANT._replace(where="a quoted name")
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")
_DECIMAL = re.compile(r"-?[0-9]{1,17}\.[0-9]{1,20}")
_BEFORE_NAME = {
    *("FROM", "JOIN", "INTO", "UPDATE", "TABLE", "VIEW", "INDEX", "TRIGGER", "SCHEMA", "DATABASE"),
    *("EXISTS", "COLUMN", "TRUNCATE", "REFERENCES", "AS", "BY", "SET", "USE", "COPY", "."),
}
_BEFORE_CONSTANT = {"DATE", "TIME", "TIMESTAMP", "TIMESTAMPTZ", "INTERVAL"}
_FROM_TAKES_A_VALUE = {"EXTRACT", "SUBSTRING", "TRIM", "OVERLAY"}
# These read text as the type of what it is compared with. Given the number 0, MySQL finds it equal to 'acme'.
_TYPED_BY_COLUMN = {"mysql", "mariadb", "postgres", "postgresql", "duckdb"}
_TAKES_ANY_TYPE = re.compile(r"CONCAT(_WS)?|FORMAT|JSONB?_BUILD_(OBJECT|ARRAY)")
_TAKES_NO_PARAMETERS = re.compile(
    r"(?:ALTER|DROP|PRAGMA|SET|COPY|GRANT|REVOKE|COMMENT|CREATE(?! (?:\w+ ){0,3}TABLE [^(]* AS ))\b"
)


def render(template: Template, lookup: Lookup, dialect: str) -> list[Statement]:
    holes = iter(template.holes)
    built = [_Builder(each, holes, lookup, dialect).build() for each in statements(template.text, dialect)]
    return [statement for statement in built if statement]


def outside_comments(template: Template) -> list[Placeholder]:
    in_code = [token.is_code for token in tokens(template.text) for _ in range(token.text.count(HOLE))]
    return [hole for hole, used in zip(template.holes, in_code, strict=True) if used]


def _typed(value: Any) -> Any:
    """Text that spells a number is one, where nothing is lost: 5 and 1.5, but not 007 or 1.10."""
    if value is None or isinstance(value, bool | float):
        return value
    text = as_text(value)
    if _INTEGER.fullmatch(text) and abs(int(text)) < 1 << 63:
        return int(text)
    if _DECIMAL.fullmatch(text) and repr(float(text)) == text:
        return float(text)
    return text


class _Builder:
    def __init__(
        self, statement: list[Token], holes: Iterator[Placeholder], lookup: Lookup, dialect: str
    ) -> None:
        self._tokens = statement
        self._dialect = dialect
        self._holes = holes
        self._lookup = lookup
        words = [token.text.upper() for token in statement if token.is_code]
        self._has_code = bool(words)
        self._binds = not _TAKES_NO_PARAMETERS.match(" ".join(words[:32]))
        self._before = ["", ""]
        self._ahead = ["", *reversed(words)]
        self._calls = [""]
        self._pieces: list[list[str]] = [[]]
        self._values: list[Any] = []

    def build(self) -> Statement | None:
        previous = Token("space", "")
        for token in self._tokens:
            if token.is_code:
                self._ahead.pop()
            if HOLE in token.text:
                self._fill(token, [next(self._holes) for _ in range(token.text.count(HOLE))], previous)
            else:
                self._write(token.text)
            if token.is_code:
                self._follow(token.text.upper())
            previous = token
        pieces = ["".join(piece) for piece in self._pieces]
        pieces[0] = pieces[0].lstrip()
        pieces[-1] = pieces[-1].rstrip()
        return (pieces, self._values) if self._has_code else None

    def _follow(self, word: str) -> None:
        if word == "(":
            self._calls.append(self._before[1])
        elif word == ")" and len(self._calls) > 1:
            self._calls.pop()
        self._before = [self._before[1], word]

    def _fill(self, token: Token, holes: list[Placeholder], previous: Token) -> None:
        match token.kind:
            case "comment":
                self._write(interleave(token.text, (hole.written for hole in holes)))
            case "word" if token.text.strip(HOLE) or self._expects_name():
                self._paste(token, holes, _NAME)
            case "word":
                self._bare(holes)
            case "string" if self._can_bind(token, previous):
                content = token.text[1:-1].replace("''", "'")
                self._bind(interleave(content, (as_text(self._lookup(hole)) for hole in holes)), holes[0])
            case "body":
                self._paste(token, holes, _BODY)
            case "quoted":
                self._paste(token, holes, _QUOTED_NAME)
            case _:
                self._paste(token, holes, _CONSTANT)

    def _expects_name(self) -> bool:
        if self._before == ["DISTINCT", "FROM"] or self._calls[-1] in _FROM_TAKES_A_VALUE:
            return False
        return self._before[1] in _BEFORE_NAME or (not self._binds and self._before[1] in ("ON", "TO"))

    def _is_argument(self) -> bool:
        return self._before[1] in ("(", ",") and self._ahead[-1] in (",", ")")

    def _is_matched(self) -> bool:
        """Whether the hole is all that follows `=`, `!=` or `<>`, or an item of an `IN` list."""
        if not self._binds or self._dialect not in _TYPED_BY_COLUMN:
            return False
        is_equality = self._before == ["<", ">"] or (self._before[1] == "=" and self._before[0] not in "<>:")
        is_whole = self._ahead[-1] in ("", ",", ")") or self._ahead[-1].isalpha()
        return (is_equality and is_whole) or (self._calls[-1] == "IN" and self._is_argument())

    def _cast(self, value: Any) -> str:
        """What PostgreSQL needs to take a bound value as it would take the literal."""
        if not self._dialect.startswith("postgres"):
            return ""
        if isinstance(value, str):
            return "::text" if self._takes_any_type() else ""
        # The driver would send a smallint, and 300 * 300 would overflow.
        is_operand = not {self._before[1], self._ahead[-1]}.isdisjoint("*+-")
        return "::integer" if is_operand and type(value) is int and abs(value) <= 1 << 15 else ""

    def _takes_any_type(self) -> bool:
        if self._ahead[-1] == "IS":
            return self._before[1] in ("(", "WHERE", "AND", "OR", "WHEN", "SELECT")
        return bool(_TAKES_ANY_TYPE.fullmatch(self._calls[-1])) and self._is_argument()

    def _can_bind(self, token: Token, previous: Token) -> bool:
        is_closed = token.text.count("'") % 2 == 0
        has_prefix = previous.kind == "word" and len(previous.text) == 1
        is_constant = self._before[1] in _BEFORE_CONSTANT or (
            self._before[1] == "FROM" and self._expects_name()
        )
        return self._binds and is_closed and not has_prefix and not is_constant

    def _bare(self, holes: list[Placeholder]) -> None:
        values = [self._lookup(hole) for hole in holes]
        value = values[0] if len(values) == 1 else "".join(map(as_text, values))
        if self._before[1] in _BEFORE_CONSTANT:
            self._write(f"'{_CONSTANT.check(as_text(value), holes[0])}'")
            return
        if self._before != ["IN", "("] or not isinstance(value, tuple | list):
            stays_text = isinstance(value, str) and _INTEGER.fullmatch(value) and self._is_matched()
            self._bind(value if stays_text else _typed(value), holes[0])
            return
        if not value:
            self._write("SELECT NULL WHERE 1 = 0")
        for index, item in enumerate(value):
            self._write(", " if index else "")
            self._bind(item if isinstance(item, str) else _typed(item), holes[0])

    def _bind(self, value: Any, hole: Placeholder) -> None:
        if isinstance(value, str) and not value.isascii() and re.search("[\ud800-\udfff]", value):
            raise InputError(f"{hole.written} is not valid UTF-8, so a database cannot take it as text.")
        if self._binds:
            self._values.append(value)
            self._pieces.append([self._cast(value)])
        elif not isinstance(value, str):
            # The space keeps a negative number from turning the minus before it into a comment.
            self._write(" NULL" if value is None else f" {as_text(value)}")
        else:
            self._write(f"'{_CONSTANT.check(value, hole)}'")

    def _paste(self, token: Token, holes: list[Placeholder], rule: _Rule) -> None:
        self._write(interleave(token.text, (rule.check(as_text(self._lookup(hole)), hole) for hole in holes)))

    def _write(self, text: str) -> None:
        self._pieces[-1].append(text)
