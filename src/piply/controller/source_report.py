"""The one place where a source's status is written."""

import logging

from piply.operations.apply import Applied
from piply.operations.project import Project
from piply.store import events, syncs

REJECTED = "RevisionRejected"
_LINES_KEPT = 50

log = logging.getLogger("piply")


class SourceReport:
    """Writes only what is news, so that a source which stays broken costs no commits."""

    def __init__(self, project: Project, source: str, kind: syncs.Kind, ref: str | None = None) -> None:
        self.source = source
        self._project = project
        self._subject = f"source/{source}"
        self._kind = kind
        self._ref = ref
        self._said: dict[str, str | None] = {}

    def begin(self) -> None:
        with self._project.db.transaction():
            syncs.begin(self._project.db, self.source, self._kind, self._ref)

    def applied(self, outcome: Applied, commit: str | None = None) -> None:
        db = self._project.db
        with db.transaction():
            syncs.applied(db, self.source, self._project.clock(), commit, outcome["revision"])
            self._put(REJECTED, None)
        self._said[REJECTED] = None
        if outcome["changed"]:
            changed = sum(each["action"] != "unchanged" for each in outcome["resources"])
            log.info("%s: applied revision %d, with %d changed", self._subject, outcome["revision"], changed)

    def rejected(self, why: str, commit: str | None = None) -> None:
        lines = events.storable(why).splitlines()
        lines[_LINES_KEPT:] = [f"and {len(lines) - _LINES_KEPT:,} more"] * (len(lines) > _LINES_KEPT)
        error = "\n".join(lines)
        message = f"commit {commit[:12]} was not applied:\n{error}" if commit else error
        if self._said.get(REJECTED) != message:
            with self._project.db.transaction():
                syncs.attempted(self._project.db, self.source, self._project.clock(), commit, error)
                self._put(REJECTED, message)
            self._said[REJECTED] = message

    def trouble(self, reason: str, message: str | None) -> None:
        """Raise a trouble, or with None clear it."""
        if (reason, message) not in self._said.items():
            with self._project.db.transaction():
                self._put(reason, message)
            self._said[reason] = message

    def _put(self, reason: str, message: str | None) -> None:
        db, now = self._project.db, self._project.clock()
        if message is None:
            events.clear_trouble(db, now, self._subject, reason)
        else:
            log.warning("%s: %s: %s", self._subject, reason, message)
            events.raise_trouble(db, now, self._subject, reason, message)
