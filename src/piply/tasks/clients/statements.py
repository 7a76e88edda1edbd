"""Runs a `sql` task's statements, and turns the last result into its output."""

import math
import re
from datetime import date, time
from typing import Any

from piply.errors import PiplyError
from piply.tasks.clients.database import connect
from piply.tasks.clients.entry import entry_point

MAX_ROWS = 10_000

Statement = tuple[list[str], list[Any]]
Rows = list[dict[str, Any]]

_COMMENTS = r"(?:\s|--[^\n]*+|/\*.*?\*/)*+"
_BEGIN = re.compile(
    rf"{_COMMENTS}(BEGIN|START)(\s+(DEFERRED|IMMEDIATE|TRANSACTION|WORK))*[\s;]*", re.I | re.S
)
_COMMIT = re.compile(rf"{_COMMENTS}(COMMIT|END)(\s+(TRANSACTION|WORK))?[\s;]*", re.I | re.S)


class TooManyRows:
    """Stands for a result past the cap, so that no later task takes a part of it for the whole."""

    __piply_cut__ = True

    def __str__(self) -> str:
        return f"more than {MAX_ROWS:,} rows"


@entry_point
def perform(url: str, base: str, statements: list[Statement]) -> Rows | TooManyRows | None:
    if statements and _BEGIN.fullmatch(statements[0][0][0]) and _COMMIT.fullmatch(statements[-1][0][0]):
        statements = statements[1:-1]
    # One statement is atomic anyway, and some, like VACUUM, refuse to run in a transaction.
    alone = len(statements) == 1
    output = None
    stage = ""
    try:
        with connect(url, base, autocommit=alone) as database:
            if not alone:
                database.begin()
            for number, (pieces, values) in enumerate(statements, 1):
                stage = "" if alone else f"statement {number} of {len(statements)}: "
                cursor = database.execute(pieces, values)
                if cursor.description:
                    output = _rows(cursor)
                print(f"statement {number}: {_outcome(cursor, output)}")
            stage = ""
            database.commit()
    except PiplyError as error:
        raise PiplyError(f"{stage}{error}") from None
    return output


def _outcome(cursor: Any, output: Rows | TooManyRows | None) -> str:
    if cursor.description:
        return f"returned {_counted(len(output))}" if isinstance(output, list) else f"returned {output}"
    return f"changed {_counted(cursor.rowcount)}" if cursor.rowcount >= 0 else "done"


def _counted(count: int) -> str:
    return "1 row" if count == 1 else f"{count} rows"


def _rows(cursor: Any) -> Rows | TooManyRows:
    names = _distinct([column[0] for column in cursor.description])
    rows = cursor.fetchmany(MAX_ROWS + 1)
    if len(rows) <= MAX_ROWS:
        return [dict(zip(names, map(_plain, row), strict=True)) for row in rows]
    while cursor.fetchmany(MAX_ROWS):  # SQLite cannot commit while a statement is unfinished.
        pass
    return TooManyRows()


def _distinct(names: list[str]) -> list[str]:
    taken: dict[str, None] = {}
    for name in names:
        candidate, number = name, 1
        while candidate in taken:
            number += 1
            candidate = f"{name}_{number}"
        taken[candidate] = None
    return list(taken)


def _plain(value: Any) -> Any:
    """JSON's types, so that every kind of task can read the result. Nothing loses precision."""
    if value is None or isinstance(value, int | str | dict):
        return value
    if isinstance(value, float) and math.isfinite(value):
        return value
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, bytes | memoryview):
        return value.hex()
    return value.isoformat() if isinstance(value, date | time) else str(value)
