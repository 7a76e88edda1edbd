"""A database table as a task's product."""

import hashlib
import marshal
import os
import re
from collections.abc import Iterator

from piply.errors import InputError, PiplyError
from piply.fresh.files import Digests
from piply.tasks.clients.database import Database, NoFileError, connect
from piply.tasks.drivers import is_sqlite

_CREDENTIALS = re.compile(r"(?<=://)[^/]*@|\+\w+(?=://)|\?.*")
_PLAIN = re.compile(r'[^\W\d]\w*|"[^"\\]+"|`[^`\\]+`')
_WORTH_REMEMBERING = 1 << 20
_AT_ONCE = 100
_HASHES = {
    "postgresql": "SELECT count(*), sum(hashtextextended(ROW(piply.*)::text, 0)) FROM {} AS piply",
    "mysql": "CHECKSUM TABLE {}",
    "mariadb": "CHECKSUM TABLE {}",
}


class Table:
    """It counts as unchanged while it has the same columns and rows."""

    path = None

    def __init__(self, name: str, url: str, base: str, digests: Digests) -> None:
        self.name = f"the table {name}"
        self._table, self._url, self._base = name, url, base
        self.key = digests.of_value([self._database(), re.sub(r'["`]', "", name.lower())])

    def digest(self, digests: Digests) -> str | None:
        if not is_sqlite(self._url):
            try:
                return self._read(digests)
            except NoFileError:
                return None
        if not os.path.exists(file := os.path.realpath(self._database())):
            return None
        if os.path.getsize(file) < _WORTH_REMEMBERING:
            return self._read(digests)
        return digests.remembered(self.key, [file, f"{file}-wal"], lambda: self._read(digests))

    def _read(self, digests: Digests) -> str | None:
        with connect(self._url, self._base, read_only=True) as database:
            source = ".".join(self._quoted(database.dialect))
            try:
                columns = database.execute([f"SELECT * FROM {source} WHERE 1 = 0"]).description
            except Exception as error:  # each driver has its own errors, and none just for this
                if re.search(r"no such table|not exist|doesn't exist|invalid object name", str(error), re.I):
                    return None
                raise PiplyError(f"{self.name} cannot be read: {error}") from None
            return digests.of_value([[column[0] for column in columns], _rows(database, source)])

    def _database(self) -> str:
        address = _CREDENTIALS.sub("", self._url) if "://" in self._url else self._url
        if not is_sqlite(self._url):
            return address
        file = address.partition("://")[2].removeprefix("/") if "://" in address else address
        return os.path.normpath(os.path.join(self._base, os.path.expanduser(file)))

    def _quoted(self, dialect: str) -> Iterator[str]:
        """A plain name is left for the database to fold, as it did when the task wrote it."""
        quote = "`" if dialect in ("mysql", "mariadb") else '"'
        for part in self._table.split("."):
            if not part or "\\" in part:
                raise InputError(f"{self._table!r} is not a valid name for a table.")
            yield part if _PLAIN.fullmatch(part) else quote + part.replace(quote, quote * 2) + quote


def _rows(database: Database, source: str) -> object:
    """A hash of them, made by the server where it can."""
    if query := _HASHES.get(database.dialect):
        try:
            *_, checksum = answer = list(database.execute([query.format(source)]).fetchone())
            if checksum is not None:  # as for a view in MySQL
                return answer
        except Exception:  # not all that speak a database's protocol have its functions
            database.connection.rollback()
    is_ordered = database.dialect == "sqlite"
    if is_ordered:
        database.connection.text_factory = bytes  # its text need not be valid
    cursor = database.execute([f"SELECT * FROM {source}"])
    total = 0
    for number, rows in enumerate(iter(lambda: list(cursor.fetchmany(_AT_ONCE)), [])):
        # A server may give the rows in any order. Later versions of marshal write shared values differently.
        parts = [marshal.dumps((number, rows), 2)] if is_ordered else [ascii(row).encode() for row in rows]
        total += sum(int.from_bytes(hashlib.sha256(part).digest()) for part in parts)
    return total
