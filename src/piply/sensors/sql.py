"""The `sql_sensor` type: new rows in a table, told by a column that grows."""

import re
import time
from collections.abc import Callable
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from piply.errors import InputError
from piply.manifest.resource import Spec
from piply.plan import cursors
from piply.sensors.source import Cursor, Event, Reading, Source, counted
from piply.tasks.clients.database import Database, connect
from piply.tasks.host import HostScope

_PART = r"""[^\W\d][\w$]*|"[^"\0]+"|`[^`\0]+`|\[[^\[\]'"`;\0]+\]"""
_IDENTIFIER = re.compile(rf"(?:{_PART})(?:\.(?:{_PART}))*")

# For each type of cursor: how to read it back from text, and what comes before an empty table's first row.
_TYPES: dict[str, tuple[Callable[[str], Any], str]] = {
    "int": (int, "0"),
    "float": (float, "0"),
    "Decimal": (Decimal, "0"),
    "str": (str, ""),
    "datetime": (datetime.fromisoformat, "0001-01-01 00:00:00"),
    "date": (date.fromisoformat, "0001-01-01"),
}
_START: Cursor = {"value": None, "type": None, "rows": 0}


class Rows(Source):
    def poll(self, scope: HostScope, cursor: Cursor | None) -> Reading:
        url = scope.connection(cursors.connection(self.spec))
        with connect(url, scope.base, read_only=True) as database:
            _begin(database, self.setting.timeout)
            table = _Table(database, self.spec, scope)
            top = table.top()
            if cursor is None and not self.ignores_existing:
                return Reading(_START, ignored="no rows", again=0)
            if cursor is None:
                return Reading(top, ignored=counted(table.count(">", _START), "existing row"))
            return _compare(table, cursor, top)


class _Table:
    """The questions that a poll asks. A cursor is a value of the column and the number of rows at it."""

    def __init__(self, database: Database, spec: Spec, scope: HostScope) -> None:
        self._database = database
        self.name = _identifier("table", scope.text(spec["table"]))
        self.column = _identifier("cursor_column", scope.text(spec.get("cursor_column", "rowid")))
        statements = scope.sql(spec.get("where", "1 = 1"), database.dialect)
        if len(statements) != 1:
            raise InputError("`where` must be one condition")
        (first, *others), values = statements[0]
        bound = (part for value, piece in zip(values, others, strict=True) for part in ([value], piece))
        self._all: list[Any] = [f" FROM {self.name} WHERE 1 = 1"]
        # The newline ends a comment.
        self._matching: list[Any] = [f" FROM {self.name} WHERE (", first, *bound, "\n)"]

    def top(self, *, of_all_rows: bool = False) -> Cursor:
        column = self.column
        rows = self._all if of_all_rows else self._matching
        value, count = self._row(
            f"SELECT MAX({column}), COUNT(*)", *rows, f" AND {column} = (SELECT MAX({column})", *rows, ")"
        )
        if value is None:
            return _START
        kind = next((cls.__name__ for cls in type(value).__mro__ if cls.__name__ in _TYPES), None)
        if not kind:
            raise InputError(
                f"{column} holds {type(value).__name__}: a cursor is a number, text or a timestamp"
            )
        top: Cursor = {"value": str(value), "type": kind, "rows": count}
        if kind in ("float", "datetime") and not self.count("=", top, of_all_rows=True):
            raise InputError(
                f"{column} cannot be read exactly (no row equals {value}), so rows would fall between runs. "
                "Use an integer, a decimal, a double, or a timestamp of at most microseconds."
            )
        return top

    def count(self, operator: str, cursor: Cursor, *, of_all_rows: bool = False) -> int:
        """The database compares, by its own types and collation."""
        rows = self._all if of_all_rows else self._matching
        bound: list[Any] = [operator, [_native(cursor)]] if cursor["type"] else ["IS NOT NULL"]
        return int(self._row("SELECT COUNT(*)", *rows, f" AND {self.column} ", *bound)[0])

    def _row(self, *parts: str | list[Any]) -> Any:
        """A part in a list is bound, and the others are SQL."""
        pieces, values = [""], []
        for part in parts:
            if isinstance(part, list):
                values += part
                pieces.append("")
            else:
                pieces[-1] += part
        return self._database.execute(pieces, values).fetchone()


def _compare(table: _Table, old: Cursor, top: Cursor) -> Reading:
    if top["value"] == old["value"]:
        return _fire(table, old, top, top["rows"] - old["rows"])
    if top["type"] and (beyond := table.count(">", old)):
        late = table.count("=", old) - old["rows"] if old["type"] else 0
        return _fire(table, old, top, beyond + max(late, 0))
    if table.count(">=", old, of_all_rows=True):
        return Reading(old | {"rows": 0})  # its rows only stopped meeting `where`
    # The newest rows were deleted. Ids can start again, and would never pass the old cursor.
    lower = table.top(of_all_rows=True)
    lower = lower | {"rows": top["rows"] if top["value"] == lower["value"] else 0}
    now_at = lower["value"] or "the start"
    return Reading(
        lower, warning=f"the newest rows are gone, so the cursor went back from {old['value']} to {now_at}"
    )


def _fire(table: _Table, old: Cursor, new: Cursor, rows: int) -> Reading:
    if rows <= 0:
        return Reading(new)
    start = old["value"] if old["type"] else _TYPES[new["type"]][1]
    values = {"sensor_cursor_from": start, "sensor_cursor_to": new["value"], "sensor_row_count": str(rows)}
    is_number = new["type"] in ("int", "float") and old["type"] in ("int", "float", None)
    context = {
        "table": table.name,
        "cursor_column": table.column,
        "cursor_from": (_native(old) if old["type"] else 0) if is_number else start,
        "cursor_to": _native(new) if is_number else new["value"],
        "row_count": rows,
    }
    return Reading(new, [Event(values, context)])


def _native(cursor: Cursor) -> Any:
    return _TYPES[cursor["type"]][0](cursor["value"])


def _identifier(key: str, text: str) -> str:
    if not _IDENTIFIER.fullmatch(text):
        raise InputError(f'`{key}` must be a name like orders, sales.orders or "Order Lines", not {text!r}')
    return text


def _begin(database: Database, seconds: float) -> None:
    """Read from one snapshot, and have the database give up when the poll does, where it can be told to."""
    if database.dialect == "sqlite":
        deadline = time.monotonic() + seconds
        database.connection.set_progress_handler(lambda: time.monotonic() > deadline, 100_000)
        database.execute([f"PRAGMA busy_timeout = {seconds * 1000:.0f}"])
        database.execute(["BEGIN"])
    elif database.dialect == "postgresql":
        database.execute(["SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY"])
        database.execute([f"SET LOCAL statement_timeout = {seconds * 1000:.0f}"])
