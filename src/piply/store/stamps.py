"""What made each product. It is kept apart from the runs, on the machine that has the products.

Losing it costs nothing but running every task once more.
"""

import os
import sqlite3
import threading
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from piply.errors import StateError

_SCHEMA = """
PRAGMA journal_mode = WAL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS stamps (
    attempt TEXT PRIMARY KEY,
    running INTEGER NOT NULL,
    doubt TEXT, -- why its products must not pass for fresh
    body TEXT NOT NULL,
    pickle BLOB
);
-- A product has one stamp, whichever task, tenant or pipeline wrote it last.
CREATE TABLE IF NOT EXISTS products (
    key TEXT PRIMARY KEY,
    attempt TEXT NOT NULL REFERENCES stamps ON DELETE CASCADE
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS products_by_attempt ON products (attempt);
CREATE TABLE IF NOT EXISTS sources (digest TEXT PRIMARY KEY, text BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS files (path BLOB PRIMARY KEY, signature TEXT NOT NULL, digest TEXT NOT NULL);
PRAGMA user_version = 1;
COMMIT;
"""
_OVERLAP = "another task was writing to its product at the same time"


class Stamp(NamedTuple):
    attempt: str
    running: bool
    doubt: str | None
    body: str
    pickle: bytes | None


class Stamps:
    """Safe to share between threads and processes. With `read_only` it creates and changes nothing."""

    def __init__(self, folder: Path, *, read_only: bool = False) -> None:
        self.folder = folder
        self._read_only = read_only
        self._lock = threading.RLock()
        absent = read_only and not (folder / "key").exists()
        with self._guarded():
            if not read_only:
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            place = ":memory:" if absent else folder / "stamps.db"
            self._connection = sqlite3.connect(
                place, timeout=60, isolation_level=None, check_same_thread=False
            )
            self.key = b"" if absent else self._set_up()
            if absent:
                self._connection.executescript(_SCHEMA)

    def _set_up(self) -> bytes:
        import fcntl

        with open(os.open(self.folder / "key", os.O_RDWR | os.O_CREAT, 0o600), "r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            if not self._rows("PRAGMA user_version")[0][0]:
                self._connection.executescript(_SCHEMA)
            self._connection.execute("PRAGMA foreign_keys = ON")
            if not (key := file.read()):
                file.write(key := os.urandom(32))
        return key

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def of_product(self, key: str) -> Stamp | None:
        rows = self._rows("SELECT stamps.* FROM products JOIN stamps USING (attempt) WHERE key = ?", [key])
        return Stamp(*rows[0]) if rows else None

    def of_products(self, keys: Sequence[str]) -> Stamp | None:
        """None unless one attempt has them all."""
        first, *others = map(self.of_product, keys)
        return first if all(each == first for each in others) else None

    def of_attempt(self, attempt: str) -> Stamp | None:
        rows = self._rows("SELECT * FROM stamps WHERE attempt = ?", [attempt])
        return Stamp(*rows[0]) if rows else None

    def open(
        self,
        attempt: str,
        products: Collection[str],
        doubt: str | None,
        body: str,
        texts: Mapping[str, bytes],
    ) -> list[str]:
        """Durably take the products from whatever made them, and return the attempts that are forgotten."""
        with self._transaction(durable=True):
            earlier = {stamp.attempt: stamp for stamp in map(self.of_product, products) if stamp}
            rivals = [name for name, stamp in earlier.items() if stamp.running and name != attempt]
            forgotten = list({*earlier, attempt}.difference(rivals))
            self._each("DELETE FROM stamps WHERE attempt = ?", [[name] for name in forgotten])
            self._each("UPDATE stamps SET doubt = ? WHERE attempt = ?", [[_OVERLAP, name] for name in rivals])
            self._rows(
                "INSERT INTO stamps VALUES (?, 1, ?, ?, NULL)", [attempt, _OVERLAP if rivals else doubt, body]
            )
            self._each("INSERT OR REPLACE INTO products VALUES (?, ?)", [[key, attempt] for key in products])
            self._each("INSERT OR IGNORE INTO sources VALUES (?, ?)", list(texts.items()))
        return forgotten

    def close_stamp(self, stamp: Stamp, products: Collection[str]) -> str | None:
        """End an attempt, and return the doubt about it. Whoever took its products meanwhile shares that."""
        with self._transaction(durable=False):  # if this is lost, the stamp stays open, which is stale
            for key in products:
                if (later := self.of_product(key)) and later.attempt != stamp.attempt:
                    self._rows("UPDATE stamps SET doubt = ? WHERE attempt = ?", [_OVERLAP, later.attempt])
            rows = self._rows(
                """UPDATE stamps SET running = 0, doubt = coalesce(?, doubt), body = ?, pickle = ?
                   WHERE attempt = ? RETURNING doubt""",
                [stamp.doubt, stamp.body, stamp.pickle, stamp.attempt],
            )
            self._rows(
                """DELETE FROM stamps WHERE attempt = ?1
                   AND NOT EXISTS (SELECT 1 FROM products WHERE attempt = ?1)""",
                [stamp.attempt],
            )
        return rows[0][0] if rows else _OVERLAP

    def closed(self) -> list[tuple[str, str]]:
        """The attempt and body of each stamp that has ended."""
        return self._rows("SELECT attempt, body FROM stamps WHERE NOT running")

    def hashed_files(self) -> list[bytes]:
        return [row[0] for row in self._rows("SELECT path FROM files")]

    def forget(self, attempts: Collection[str], files: Collection[bytes]) -> None:
        """With the sources that no other stamp has."""
        with self._transaction(durable=False):
            self._each("DELETE FROM stamps WHERE attempt = ?", [[attempt] for attempt in attempts])
            self._each("DELETE FROM files WHERE path = ?", [[path] for path in files])
            self._rows(
                """DELETE FROM sources
                   WHERE digest NOT IN (SELECT value FROM stamps, json_each(body, '$.texts'))"""
            )

    def source(self, digest: str) -> bytes:
        rows = self._rows("SELECT text FROM sources WHERE digest = ?", [digest])
        return rows[0][0] if rows else b""

    def digest(self, path: str, signature: str) -> str | None:
        rows = self._rows(
            "SELECT digest FROM files WHERE path = ? AND signature = ?", [os.fsencode(path), signature]
        )
        return rows[0][0] if rows else None

    def remember_digest(self, path: str, signature: str, digest: str) -> None:
        if not self._read_only:
            with self._transaction(durable=False):
                self._rows(
                    "INSERT OR REPLACE INTO files VALUES (?, ?, ?)", [os.fsencode(path), signature, digest]
                )

    def _rows(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        with self._guarded():
            return self._connection.execute(sql, parameters).fetchall()

    def _each(self, sql: str, rows: Sequence[Sequence[Any]]) -> None:
        self._connection.executemany(sql, rows)

    @contextmanager
    def _transaction(self, *, durable: bool) -> Iterator[None]:
        with self._guarded():
            self._connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            self._connection.execute("BEGIN IMMEDIATE")
            with self._connection:
                yield

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except (sqlite3.Error, OSError) as error:
            raise StateError(
                f"cannot use the stamps in {self.folder}: {error}. If they are damaged, delete that folder."
            ) from error
