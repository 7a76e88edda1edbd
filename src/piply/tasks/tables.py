"""A database table as a task's product."""

import os
import re
from collections.abc import Iterator

from piply.errors import InputError, PiplyError
from piply.fresh.files import Digests
from piply.tasks.clients.database import connect
from piply.tasks.drivers import is_sqlite

_CREDENTIALS = re.compile(r"(?<=://)[^/]*@|\+\w+(?=://)|\?.*")
_PLAIN = re.compile(r'[^\W\d]\w*|"[^"\\]+"|`[^`\\]+`')


class Table:
    """It counts as unchanged while it has the same columns and number of rows."""

    path = None

    def __init__(self, name: str, url: str, base: str, digests: Digests) -> None:
        self.name = f"the table {name}"
        self._table, self._url, self._base = name, url, base
        self.key = digests.of_value([self._database(), re.sub(r'["`]', "", name.lower())])

    def digest(self, digests: Digests) -> str | None:
        if is_sqlite(self._url) and not os.path.exists(self._database()):
            return None
        with connect(self._url, self._base, read_only=True) as database:
            source = ".".join(self._quoted(database.dialect))
            try:
                columns = database.execute([f"SELECT * FROM {source} WHERE 1 = 0"]).description
            except Exception as error:  # each driver has its own errors, and none just for this
                if re.search(r"no such table|not exist|doesn't exist|invalid object name", str(error), re.I):
                    return None
                raise PiplyError(f"{self.name} cannot be read: {error}") from None
            (rows,) = database.execute([f"SELECT count(*) FROM {source}"]).fetchone()
        return digests.of_value([[column[0] for column in columns], rows])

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
