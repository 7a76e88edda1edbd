"""Runs a `sql` task's statements, and turns the last result into its output."""

import math
import os
import re
import signal
import threading
from collections.abc import Callable
from datetime import date, time
from itertools import takewhile
from typing import Any

from piply.errors import PiplyError
from piply.tasks.clients.database import Database, connect
from piply.tasks.clients.entry import entry_point

MAX_ROWS = 10_000

Statement = tuple[list[str], list[Any]]
Rows = list[dict[str, Any]]

_COMMENTS = r"(?:\s|--[^\n]*+|/\*.*?\*/)*+"
_BEGIN = re.compile(
    rf"{_COMMENTS}(BEGIN|START)(\s+(DEFERRED|IMMEDIATE|TRANSACTION|WORK))*[\s;]*", re.I | re.S
)
_COMMIT = re.compile(rf"{_COMMENTS}(COMMIT|END)(\s+(TRANSACTION|WORK))?[\s;]*", re.I | re.S)
_SETTING = re.compile(rf"{_COMMENTS}PRAGMA\s+(\w+\.)?(foreign_keys|journal_mode|synchronous)\b", re.I | re.S)
_NOT_IN_A_TRANSACTION = ("25001", "2D000")  # PostgreSQL's codes for VACUUM, and for a procedure that commits


class TooManyRows:
    """Stands for a result past the cap, so that no later task takes a part of it for the whole."""

    __piply_cut__ = True

    def __str__(self) -> str:
        return f"more than {MAX_ROWS:,} rows"


@entry_point
def perform(url: str, base: str, statements: list[Statement]) -> Rows | TooManyRows | None:
    statements = _unwrapped(statements)
    alone = len(statements) == 1
    output = None
    stage = ""
    try:
        with connect(url, base) as database:
            if database.interrupt:
                _on_sigterm(database.interrupt)
            has_begun = False
            for number, (pieces, values) in enumerate(statements, 1):
                stage = "" if alone else f"statement {number} of {len(statements)}: "
                # In a transaction, SQLite ignores settings such as `foreign_keys` without a word.
                if not (alone or has_begun or _SETTING.match(pieces[0])):
                    database.begin()
                    has_begun = True
                cursor = _alone(database, pieces, values) if alone else database.execute(pieces, values)
                if cursor.description:
                    output = _rows(cursor)
                print(f"statement {number}: {_outcome(cursor, output)}")
            stage = ""
            database.commit()
    except PiplyError as error:
        raise PiplyError(f"{stage}{error}") from None
    return output


def _unwrapped(statements: list[Statement]) -> list[Statement]:
    """Without a BEGIN and COMMIT around all but the settings."""
    settings = list(takewhile(lambda statement: _SETTING.match(statement[0][0]), statements))
    rest = statements[len(settings) :]
    is_wrapped = rest and _BEGIN.fullmatch(rest[0][0][0]) and _COMMIT.fullmatch(rest[-1][0][0])
    return settings + rest[1:-1] if is_wrapped else statements


def _alone(database: Database, pieces: list[str], values: list[Any]) -> Any:
    """In a transaction if it can be, or a server would commit it even after the task is dead."""
    try:
        return database.execute(pieces, values)
    except Exception as error:
        code = getattr(error, "sqlstate", None) or getattr(error, "pgcode", None)
        if database.dialect != "postgresql" or code not in _NOT_IN_A_TRANSACTION:
            raise
    database.connection.rollback()
    database.connection.driver_connection.autocommit = True
    return database.execute(pieces, values)


def _on_sigterm(interrupt: Callable[[], object]) -> None:
    """A server works on, and keeps its locks, when its client dies. A driver may block any signal handler."""

    def wait() -> None:
        signal.sigwait({signal.SIGTERM})
        try:
            interrupt()
        finally:
            os._exit(128 + signal.SIGTERM)

    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    threading.Thread(target=wait, daemon=True).start()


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
