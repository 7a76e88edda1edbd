"""Sensor types from other packages: `poll(options, cursor)` returns the next cursor and the events."""

import json
from typing import Any

from piply.errors import PiplyError
from piply.manifest.models.sensor import SENSOR
from piply.manifest.plugins import load, own_keys
from piply.sensors.source import Cursor, Event, Reading, Source, counted
from piply.tasks.clients.entry import masked_tree
from piply.tasks.clients.plugin import options
from piply.tasks.host import HostScope


class Plugin(Source):
    def poll(self, scope: HostScope, cursor: Cursor | None) -> Reading:
        plugin = load(SENSOR.group, self.spec["type"])
        given = options(plugin, scope.tree(own_keys(SENSOR, self.spec)))
        if cursor is None and not self.ignores_existing:
            return Reading({"value": None}, ignored="no events", again=0)
        # A copy, because the plugin may change its cursor in place.
        value, found = plugin.poll(given, _as_json(cursor["value"]) if cursor else None)
        value, found = _as_json([value, list(found)])
        if masked_tree(value, scope.hidden) != value:
            raise PiplyError("the plugin's cursor holds a secret, so it cannot be stored")
        if cursor is None:
            return Reading({"value": value}, ignored=counted(len(found), "existing event"))
        return Reading({"value": value}, [_event(masked_tree(data, scope.hidden)) for data in found])


def _event(data: Any) -> Event:
    if not isinstance(data, dict):
        raise PiplyError(f"the plugin must give each event as a dict, not as {type(data).__name__}")
    values = {
        f"sensor_{key.removeprefix('sensor_')}": value if isinstance(value, str) else json.dumps(value)
        for key, value in data.items()
    }
    return Event(values, data)


def _as_json(value: Any) -> Any:
    return json.loads(json.dumps(value))
