"""What every operation works on: a state folder, a clock and an author."""

import os
import threading
import time
import weakref
from collections.abc import Callable

from piply.store.database import Database
from piply.store.folder import StateFolder


class _Connection:
    """Closes its database when the thread that holds it ends."""

    def __init__(self, db: Database) -> None:
        self.db = db
        weakref.finalize(self, db.close).atexit = False  # at exit, another thread may still be using it


class Project:
    def __init__(
        self, folder: StateFolder, *, clock: Callable[[], float] = time.time, author: str | None = None
    ) -> None:
        self.folder = folder
        self.clock = clock
        self.author = author or os.environ.get("USER") or _account_name()
        self.over_http = False
        self._threads = threading.local()
        self._rehearsal = False

    @property
    def db(self) -> Database:
        """This thread's connection. Until the state exists it is an empty one in memory."""
        if not hasattr(self._threads, "connection"):
            self._threads.connection = _Connection(Database(self.folder, in_memory=not self.folder.exists()))
        db: Database = self._threads.connection.db
        return db

    def create(self) -> bool:
        """Put the state on disk, and say whether it is new."""
        if self._rehearsal or not self.db.in_memory:
            return False
        is_new = not self.folder.exists()
        self.folder.create()
        self._threads.connection = _Connection(Database(self.folder))
        return is_new

    def rehearsal(self) -> "Project":
        """An empty project in the same place, whose changes stay in memory."""
        copy = Project(self.folder, clock=self.clock, author=self.author)
        copy._rehearsal = True
        copy._threads.connection = _Connection(Database(self.folder, in_memory=True))
        return copy

    def close(self) -> None:
        """Close this thread's connection."""
        vars(self._threads).pop("connection", None)


def _account_name() -> str:
    import pwd

    try:
        return pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:  # containers often run under an id without a name
        return f"uid {os.geteuid()}"
