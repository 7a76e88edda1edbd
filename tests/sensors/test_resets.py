"""Which edits send a sensor back to a new baseline."""

import pytest

from piply.plan.cursors import resets

FILE = {"type": "file_sensor", "path": "in/{tenant}"}
SQL = {"type": "sql_sensor", "connection": "@shop", "table": "orders"}


def definition(sensor, tenant="a", shop="postgresql://me:one@db/shop"):
    return {"sensors": {"s": {"folder": ".", **sensor}}, "tenant": tenant, "connections": {"shop": shop}}


@pytest.mark.parametrize(
    ("sensor", "edit", "around", "is_reset"),
    [
        (FILE, {"pattern": "*.csv", "settle": 5, "interval": 1}, {}, False),
        (FILE, {"path": "./in/a/"}, {}, False),
        (FILE, {"path": "out"}, {}, True),
        (FILE, {"folder": "elsewhere"}, {}, True),
        (FILE, {}, {"tenant": "b"}, True),
        (SQL, {"where": "paid", "cursor_column": "rowid", "folder": "elsewhere"}, {}, False),
        (SQL, {}, {"shop": "postgresql://me:${secret:TWO}@db/shop"}, False),
        (SQL, {}, {"shop": "postgresql://me:one@db/other"}, True),
        (SQL, {"cursor_column": "id"}, {}, True),
    ],
)
def test_resets(sensor, edit, around, is_reset):
    assert resets(definition(sensor), definition(sensor | edit, **around)) == ["s"] * is_reset
