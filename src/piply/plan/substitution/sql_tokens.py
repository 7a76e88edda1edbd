"""Splits SQL into statements, and each into the tokens that decide what a hole in it means."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

_STANDARD = r"""
    (?P<space>\s+)
  | (?P<comment>--[^\n]* | /\*.*?(?:\*/|\Z))
  | (?P<escaped>[Ee]'(?:[^'\\]|\\.|'')*+'?)
  | (?P<string>'(?:[^']|'')*+'?)
  | (?P<quoted>"[^"]*"? | `[^`]*`? | \[\w[\w ;'-]*\])
  | (?P<body>(?P<tag>\$(?:[^\W\d]\w*)?\$).*?(?:(?P=tag)|\Z))
"""
_MYSQL = r"""
    (?P<space>\s+)
  | (?P<comment>(?:--(?=\s)|\#)[^\n]* | /\*(?!!).*?(?:\*/|\Z))
  | (?P<string>'(?:[^'\\]|'')*+')
  | (?P<escaped>'(?:[^'\\]|\\.|'')*+'?)
  | (?P<quoted>"(?:[^"\\]|\\.)*+"? | `[^`]*`?)
"""
_REST = r"| (?P<word>[\w\0][\w\0$.]*) | (?P<mark>.)"
_ROUTINES = {"TRIGGER", "FUNCTION", "PROCEDURE", "EVENT"}
_NOT_ROUTINES = {"TABLE", "VIEW", "INDEX", "(", "AS", "ON"}
_UNCOUNTED_BLOCKS = {"IF", "LOOP", "WHILE", "CASE"}
_BEFORE_BLOCK = {";", ":", "BEGIN", "THEN", "ELSE", "DO", "LOOP"}


class Token(NamedTuple):
    kind: str
    text: str

    @property
    def is_code(self) -> bool:
        return self.kind not in ("space", "comment")


@cache
def _pattern(dialect: str) -> re.Pattern[str]:
    return re.compile(
        (_MYSQL if dialect in ("mysql", "mariadb") else _STANDARD) + _REST, re.VERBOSE | re.DOTALL
    )


def tokens(text: str, dialect: str = "") -> Iterator[Token]:
    return (Token(match.lastgroup or "", match[0]) for match in _pattern(dialect).finditer(text))


def statements(text: str, dialect: str = "") -> Iterator[list[Token]]:
    """Every token but the semicolons between statements. A statement may hold no code."""
    statement: list[Token] = []
    blocks = _Blocks()
    for token in tokens(text, dialect):
        if token.is_code:
            blocks.see(token.text.upper())
        if token.text == ";" and blocks.depth <= 0:
            yield statement
            statement, blocks = [], _Blocks()
        else:
            statement.append(token)
    yield statement


class _Blocks:
    """Counts the BEGIN ... END blocks of a trigger or routine, inside which a semicolon ends nothing."""

    def __init__(self) -> None:
        self.depth = 0
        self._is_routine: bool | None = None
        self._previous = ""

    def see(self, word: str) -> None:
        if self._is_routine is None:
            if word in _NOT_ROUTINES or (not self._previous and word != "CREATE"):
                self._is_routine = False
            elif word in _ROUTINES:
                self._is_routine = True
        elif self._is_routine:
            self._count(word)
        self._previous = word

    def _count(self, word: str) -> None:
        # A block ends only after a statement, which tells its END from a CASE's or a column's.
        if word == "BEGIN" and (not self.depth or self._previous in _BEFORE_BLOCK):
            self.depth += 1
        elif word == "END" and self._previous in (";", "BEGIN", "ATOMIC"):
            self.depth -= 1
        elif self._previous == "END" and word in _UNCOUNTED_BLOCKS:
            self.depth += 1
