"""One connection to the state: transactions, and SQLite's failures in plain words."""

import os
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from piply.errors import ConflictError, InputError, StateError
from piply.store import doorbell, migrate, writelock
from piply.store.folder import StateFolder

Parameters = Sequence[Any] | Mapping[str, Any]

_DAMAGED = "The database is damaged: bring a backup back with `piply restore`."
_ADVICE = {
    "FULL": "Free some disk space; nothing was lost.",
    "READONLY": "Make the state folder writable.",
    "CANTOPEN": "Check that the state folder exists and is writable, and the limit on open files.",
    "IOERR": "The disk may be full or failing; nothing was lost.",
    "BUSY": "A program other than piply is writing to it.",
    "CORRUPT": _DAMAGED,
    "NOTADB": _DAMAGED,
}


class Database:
    """Belongs to one thread at a time. With `in_memory` it is an empty state that touches no disk."""

    def __init__(self, folder: StateFolder, *, in_memory: bool = False) -> None:
        self.folder = folder
        self.in_memory = in_memory
        self._topics: set[doorbell.Topic] = set()
        self._seen_version = -1
        with self._explained():
            if not in_memory and _was_emptied(folder):
                raise StateError(f"cannot use {folder.database}: it is empty. {_DAMAGED}")
            self.connection = sqlite3.connect(
                ":memory:" if in_memory else folder.database,
                isolation_level=None,
                timeout=60,
                check_same_thread=False,
            )
            try:
                self._set_up()
            except BaseException:
                self.close()
                raise

    def _set_up(self) -> None:
        self._file = None if self.in_memory else os.stat(self.folder.database)
        if migrate.version(self.connection) < migrate.LATEST:
            with self._write_lock():
                self.connection.execute("PRAGMA journal_mode = WAL")
                migrate.upgrade(self.connection)
        self.connection.executescript("PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON;")

    def close(self) -> None:
        self.connection.close()

    def ensure_in_place(self) -> None:
        """What is written to a file that has lost its name is lost with it."""
        if self._file:
            self.folder.ensure_same(self.folder.database, self._file)

    def rows(self, sql: str, parameters: Parameters = ()) -> list[Any]:
        try:
            return self.connection.execute(sql, parameters).fetchall()
        except (sqlite3.Error, UnicodeEncodeError, OverflowError) as error:
            raise self._explain(error) from error

    def row(self, sql: str, parameters: Parameters = ()) -> Any:
        """The first row, or None."""
        return next(iter(self.rows(sql, parameters)), None)

    def value(self, sql: str, parameters: Parameters = ()) -> Any:
        """The first column of the first row, or None."""
        return (self.row(sql, parameters) or [None])[0]

    def column(self, sql: str, parameters: Parameters = ()) -> list[Any]:
        return [row[0] for row in self.rows(sql, parameters)]

    def execute(self, sql: str, parameters: Parameters = ()) -> int:
        """Change rows, and count them."""
        return self.execute_many(sql, [parameters])

    def execute_many(self, sql: str, parameters: Iterable[Parameters]) -> int:
        try:
            return self.connection.executemany(sql, parameters).rowcount
        except (sqlite3.Error, UnicodeEncodeError, OverflowError) as error:
            raise self._explain(error) from error

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Write, durably and whole. A nested one joins the outer one."""
        if self.connection.in_transaction:
            yield
            return
        self._topics.clear()
        with self._write_lock(), self._begun("BEGIN IMMEDIATE", "COMMIT"):
            with self._explained():
                migrate.version(self.connection)  # a newer piply may have upgraded it under this one
            yield
        if self._topics and not self.in_memory:
            doorbell.ring(self.folder, self._topics)

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Read several times from one instant's state, holding up no writer."""
        if self.connection.in_transaction:
            yield
            return
        with self._begun("BEGIN", "ROLLBACK"):
            yield

    def copy_to(self, path: Path) -> None:
        """Write the state as of one instant to a new file."""
        with self._explained(), closing(sqlite3.connect(path)) as copy:
            self.connection.backup(copy)

    def check(self) -> None:
        if (verdict := self.value("PRAGMA integrity_check(1)")) != "ok":
            raise StateError(f"the database is damaged: {verdict}")

    def announce(self, topic: doorbell.Topic) -> None:
        """Wake the controller once this transaction has committed."""
        self._topics.add(topic)

    def changed_elsewhere(self) -> bool:
        """Whether another connection has committed since this was last asked."""
        before, self._seen_version = self._seen_version, self.value("PRAGMA data_version")
        return bool(before != self._seen_version)

    @contextmanager
    def _begun(self, begin: str, end: str) -> Iterator[None]:
        self.rows(begin)
        try:
            yield
            self.rows(end)
        finally:
            self.connection.rollback()

    def _write_lock(self) -> ExitStack:
        with self._explained():
            self.ensure_in_place()
            return ExitStack() if self.in_memory else writelock.take(self.folder.path)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise self._explain(error) from error

    def _explain(self, error: Exception) -> Exception:
        if isinstance(error, UnicodeEncodeError):
            return InputError(f"{error.object[:80]!r} is not valid Unicode text")
        if isinstance(error, OverflowError):
            return InputError("a number is too large")
        code = getattr(error, "sqlite_errorname", "SQLITE_").split("_")[1]
        if code in ("CONSTRAINT", "TOOBIG"):  # the fault is in this one write, not in the state
            return ConflictError(f"the database refused a write: {error}")
        cause = getattr(error, "strerror", None) or error
        return StateError(f"cannot use {self.folder.database}: {cause}. {_ADVICE.get(code, '')}".strip())


def _was_emptied(folder: StateFolder) -> bool:
    """SQLite would take a file that was cut to nothing for a new database."""
    return folder.exists() and not folder.database.stat().st_size and folder.runs.exists()
