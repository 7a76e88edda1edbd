"""One poll of one sensor: its values resolved, its place checked, its failures masked."""

import importlib
import os
from collections.abc import Callable
from typing import NamedTuple

from piply.errors import PiplyError
from piply.plan import cursors
from piply.plan.definition import authored
from piply.sensors.source import Reading, Setting, Source
from piply.store.sensors import Stamp, State
from piply.tasks.host import Host, HostScope

# Imported on first use: httpx and watchdog are heavy.
_TYPES = {"file_sensor": "files.Files", "sql_sensor": "sql.Rows", "api_sensor": "api.Replies"}
_LONGEST_MESSAGE = 1000


class Outcome(NamedTuple):
    reading: Reading | None = None
    new_location: str | None = None
    """Set when the reading is a baseline."""
    failure: str | None = None


class Poller:
    def __init__(
        self,
        host: Host,
        name: str,
        setting: Setting,
        commit: str | None,
        state: State,
        seen: dict[str, Stamp],
    ) -> None:
        self._host = host
        self._name = name
        self._setting = setting._replace(locate=lambda path: host.locate(path, commit))
        self._commit = commit
        self._location = state.location
        self._seen = seen
        self._source: Source | None = None
        self._source_location: str | None = None
        self.cursor = state.cursor
        """As it is on record."""

    def poll(self, *, only_baseline: bool) -> Outcome:
        """Never raises. It may block for as long as the source does."""
        mask: Callable[[str], str] = str
        try:
            scope = self._scope()
            mask = scope.mask
            return self._read(scope, only_baseline)
        except (Exception, SystemExit) as error:  # a plugin may raise anything
            return Outcome(failure=mask(_words(error))[:_LONGEST_MESSAGE])

    def committed(self, outcome: Outcome) -> None:
        if outcome.reading:
            self.cursor = outcome.reading.cursor
        if outcome.new_location:
            self._setting = self._setting._replace(declared_at=None)

    def close(self) -> None:
        if self._source:
            self._source.close()

    def _scope(self) -> HostScope:
        definition = self._setting.definition
        return self._host.scope(
            self._setting.spec,
            authored(definition),
            cursors.sensor_data(definition),
            secrets=definition.get("secrets", ()),
            connections=definition.get("connections", {}),
            commit=self._commit,
        )

    def _read(self, scope: HostScope, only_baseline: bool) -> Outcome:
        def setting(name: str) -> str:
            value = scope.text(f"${{{name}}}")
            return value if "://" in value else scope.mask(value)

        # Nothing is reset before the new place has answered, so a typo that is put right loses nothing.
        location = cursors.location(self._setting.definition, self._name, setting)
        is_new = location != self._location
        if only_baseline and not is_new:
            return Outcome()
        source = self._source_at(location)
        reading = source.poll(scope, None if is_new else self.cursor)
        if is_new:
            self._location, self._seen = location, source.seen
        return Outcome(reading, location if is_new else None)

    def _source_at(self, location: str) -> Source:
        if self._source is None or location != self._source_location:
            self.close()
            module, kind = _TYPES.get(self._setting.spec["type"], "plugin.Plugin").split(".")
            create: type[Source] = getattr(importlib.import_module(f"piply.sensors.{module}"), kind)
            self._source = create(self._setting, self._seen if location == self._location else {})
            self._source_location = location
        return self._source


def _words(error: BaseException) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"cannot read {os.fsdecode(error.filename)}: {error.strerror}"
    return str(error) if isinstance(error, PiplyError) else f"{type(error).__name__}: {error}"
