"""The keys of a sensor."""

from piply.manifest import scalars
from piply.manifest.models import shared
from piply.manifest.scalars import BOOLEAN, DELAY, DURATION, FILLED, NAME, TASK_ID
from piply.manifest.shapes import Key, Keys, MapOf, Typed

_COMMON: Keys = {
    "type": Key(NAME, "file_sensor, sql_sensor, api_sensor, or a plugin's type."),
    "title": shared.DESCRIPTIVE["title"],
    "description": shared.DESCRIPTIVE["description"],
    "interval": Key(DURATION, "The time between polls."),
    "timeout": Key(DURATION, "How long one poll may take."),
    "enabled": Key(BOOLEAN, "`false` stops it polling.", True),
    "ignore_existing": Key(BOOLEAN, "What is there at the first poll starts no run.", True),
    "task_id": Key(TASK_ID, "Run only this task and what it depends on."),
}

_TYPES: dict[str, Keys] = {
    "file_sensor": {
        "path": Key(FILLED, "A folder, a file, a glob or an `sftp://` URL."),
        "pattern": Key(FILLED, "A glob that file names must match.", "*"),
        "recursive": Key(BOOLEAN, "Looks in subfolders too.", False),
        "settle": Key(DELAY, "How long a file must stay unchanged before it counts.", "1s"),
        **shared.SSH,
    },
    "sql_sensor": {
        "connection": shared.CONNECTION,
        "connection_ref": Key(FILLED, "The name of one of the Workspace's `connections`."),
        "connection_env": Key(FILLED, "An environment variable that holds the database's URL."),
        "database": Key(FILLED, "The path of a SQLite file."),
        "table": Key(FILLED, "The table to watch."),
        "cursor_column": Key(
            FILLED, "A column that grows with new rows: a number, text or a timestamp.", "rowid"
        ),
        "where": Key(FILLED, "An SQL condition that rows must meet."),
    },
    "api_sensor": {
        **shared.REQUEST,
        "cursor_path": Key(FILLED, "The dotted path of the cursor in a JSON reply. Default: the whole body."),
    },
}

SENSOR = Typed("sensor", "type", _COMMON, _TYPES)
SENSORS = MapOf(SENSOR, scalars.name, anchors=True)
