"""Connects to a user's database: SQLite directly, and all others through SQLAlchemy."""

import os
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from itertools import chain
from typing import Any, NamedTuple
from urllib.parse import quote

from piply.errors import PiplyError
from piply.tasks.drivers import for_sqlalchemy, is_sqlite

LOCK_SECONDS = 60
CONNECT_SECONDS = 10
_MARKERS = {
    "qmark": "?",
    "format": "%s",
    "pyformat": "%s",
    "numeric": ":{}",
    "numeric_dollar": "${}",
    "named": ":p{}",
}


class NoFileError(PiplyError):
    pass


class Database(NamedTuple):
    connection: Any
    """A DB-API connection."""
    paramstyle: str
    dialect: str
    begin: Callable[[], object]
    """Call before several statements that write. `commit` ends them; leaving without it undoes them."""
    interrupt: Callable[[], object] | None = None
    """Stops a server's work for this connection, from another thread."""

    def execute(self, pieces: Sequence[str], values: Sequence[Any] = ()) -> Any:
        """Run the SQL in `pieces` with a value bound between each two, and return the DB-API cursor."""
        cursor = self.connection.cursor()
        if not values:
            cursor.execute("".join(pieces))
            return cursor
        marker = _MARKERS[self.paramstyle]
        if marker == "%s":
            pieces = [piece.replace("%", "%%") for piece in pieces]
        markers = ["", *(marker.format(number) for number in range(1, len(pieces)))]
        named = {f"p{number}": value for number, value in enumerate(values, 1)}
        sql = "".join(chain.from_iterable(zip(markers, pieces, strict=True)))
        cursor.execute(sql, named if self.paramstyle == "named" else tuple(values))
        return cursor

    def commit(self) -> None:
        self.connection.commit()


@contextmanager
def connect(url: str, base: str, *, read_only: bool = False) -> Iterator[Database]:
    """A database's own errors leave the block as a PiplyError of one line.

    A relative SQLite path starts from `base`. With `read_only`, a missing file is not created.
    """
    if is_sqlite(url):
        with _sqlite(url, base, read_only) as database:
            yield database
    else:
        with _sqlalchemy(url, base, read_only) as database:
            yield database


@contextmanager
def _sqlite(url: str, base: str, read_only: bool) -> Iterator[Database]:
    _, is_url, rest = url.partition("://")
    name, _, options = rest.removeprefix("/").partition("?") if is_url else (url, "", "")
    name = name or ":memory:"
    path = name if name == ":memory:" else os.path.join(base, os.path.expanduser(name))
    uri = f"file:{quote(path)}?{options}{'&mode=ro' if read_only else ''}"
    try:
        connection = sqlite3.connect(uri, timeout=LOCK_SECONDS, isolation_level=None, uri=True)
    except sqlite3.Error as error:
        raise PiplyError(f"cannot open {path}: {error}") from None
    with closing(connection):
        try:
            # A transaction that starts by reading cannot wait for the write lock later.
            yield Database(connection, "qmark", "sqlite", lambda: connection.execute("BEGIN IMMEDIATE"))
        except (sqlite3.Error, UnicodeError, OverflowError) as error:
            raise PiplyError(str(error)) from None


@contextmanager
def _sqlalchemy(url: str, base: str, read_only: bool) -> Iterator[Database]:
    url, _ = for_sqlalchemy(url)
    import sqlalchemy

    try:
        address = sqlalchemy.make_url(url)
    except (sqlalchemy.exc.ArgumentError, ValueError):
        raise PiplyError(
            "the connection is not a URL like postgresql://user:password@host/database"
        ) from None
    backend = address.get_backend_name()
    if backend in ("postgresql", "mysql", "mariadb"):
        address = address.set(query={"connect_timeout": str(CONNECT_SECONDS), **address.query})
    elif backend == "duckdb" and address.database and ":" not in address.database:
        address = address.set(database=(path := os.path.join(base, address.database)))
        if read_only and not os.path.exists(path):
            raise NoFileError(f"{path} does not exist")
    try:
        engine = sqlalchemy.create_engine(address, poolclass=sqlalchemy.NullPool)
        connection = _when_unlocked(engine.connect)
    except (sqlalchemy.exc.SQLAlchemyError, ImportError) as error:
        cause = _first_line(getattr(error, "orig", error))
        raise PiplyError(f"cannot connect to {address.set(query={}).render_as_string()}: {cause}") from None
    with connection:
        try:
            interrupt = partial(_INTERRUPTS[backend], connection) if backend in _INTERRUPTS else None
            yield Database(
                connection.connection, engine.dialect.paramstyle, backend, connection.begin, interrupt
            )
        except (engine.dialect.loaded_dbapi.Error, UnicodeError) as error:
            raise PiplyError(_first_line(error)) from None


def _when_unlocked(open_connection: Callable[[], Any]) -> Any:
    """DuckDB lets one process at a time open a file, and does not wait its turn."""
    deadline = time.monotonic() + LOCK_SECONDS
    while True:
        try:
            return open_connection()
        except Exception as error:
            if "Conflicting lock is held" not in str(error) or time.monotonic() > deadline:
                raise
        time.sleep(0.05)


def _cancel(connection: Any) -> None:
    connection.connection.cancel()


def _kill(connection: Any) -> None:
    with connection.engine.connect() as other:
        other.exec_driver_sql(f"KILL {connection.connection.thread_id():d}")


_INTERRUPTS = {"postgresql": _cancel, "mysql": _kill, "mariadb": _kill}


def _first_line(error: object) -> str:
    return str(error).strip().partition("\n")[0]
