import sqlite3
from contextlib import closing

import pytest

from piply.operations import pauses

ORDERS = {"type": "sql_sensor", "database": "shop.db", "table": "orders"}


@pytest.fixture
def sql(piply):
    def sql(script):
        with closing(sqlite3.connect(piply.root / "shop.db", timeout=60)) as connection:
            connection.executescript(f"BEGIN IMMEDIATE; {script}; COMMIT")

    return sql


def spans(watching, count):
    return [
        (r["sensor_cursor_from"], r["sensor_cursor_to"], r["sensor_row_count"]) for r in watching.runs(count)
    ]


def test_a_missing_database_is_a_failure_and_is_not_created(watching, piply, sql):
    watching.apply(ORDERS).start()
    assert "cannot open" in watching.until("failing")["error"]
    assert not (piply.root / "shop.db").exists()
    sql("CREATE TABLE orders (x); INSERT INTO orders VALUES (1), (2)")
    assert watching.until("watching")["cursor"] == "2"
    assert watching.said("SensorBaseline") == ["took a baseline and ignored 2 existing rows"]


def test_a_larger_cursor_or_more_rows_at_the_same_one(watching, piply, sql):
    piply.write(".env", "SHOP=o'hara")
    sql("CREATE TABLE orders (day, shop)")
    sensor = {**ORDERS, "cursor_column": "day", "where": "shop = ${SHOP} -- ours"}
    watching.apply(sensor).start().until("watching")
    for count, rows in enumerate(["('b', 'o''hara'), ('z', 'other')", "('b', 'o''hara')"], 1):
        sql(f"INSERT INTO orders VALUES {rows}")
        watching.runs(count)
    sql("INSERT INTO orders VALUES ('a', 'o''hara'), ('b', 'o''hara'), ('c', 'o''hara')")
    assert spans(watching, 3) == [("", "b", "1"), ("b", "b", "1"), ("b", "c", "2")]


def test_a_table_that_is_emptied_does_not_go_deaf(watching, sql):
    sql("CREATE TABLE orders (x); INSERT INTO orders VALUES (1), (2)")
    watching.apply({**ORDERS, "ignore_existing": False}).start().runs(1)
    sql("DELETE FROM orders")
    watching.said("CursorWentBack")
    sql("INSERT INTO orders VALUES (3)")
    assert spans(watching, 2) == [("0", "2", "2"), ("0", "1", "1")]


def test_rows_wait_for_a_pipeline_that_was_paused_from_the_start(watching, sql):
    sql("CREATE TABLE orders (x); INSERT INTO orders VALUES (1)")
    pauses.pause(watching.apply(ORDERS).project, "job")
    watching.start().said("SensorBaseline")
    sql("INSERT INTO orders VALUES (2)")
    sql("INSERT INTO orders VALUES (3)")
    pauses.resume(watching.project, "job")
    assert spans(watching.wake(), 1) == [("1", "3", "2")]


def test_a_table_name_is_never_sql(watching, sql):
    sql("CREATE TABLE orders (x)")
    watching.apply({**ORDERS, "table": "orders; DROP TABLE orders"}).start()
    assert "`table` must be a name" in watching.until("failing")["error"]


@pytest.mark.parametrize(
    ("kind", "first", "second"),
    [
        ("timestamptz", "2027-01-01 00:00:00.000001+00:00", "2027-01-01 00:00:00.000002+00:00"),
        ("numeric", "9.50", "10.25"),
    ],
)
def test_postgresql_across_a_wrong_password(watching, piply, postgres, kind, first, second):
    postgres.query(f"CREATE TABLE sensed_{kind} (at {kind}); INSERT INTO sensed_{kind} VALUES ('{first}')")
    url = f"{postgres.url}?options=-ctimezone%3DUTC"
    piply.write(".env", f"SHOP={url}")
    sensor = {
        "type": "sql_sensor",
        "connection_env": "SHOP",
        "table": f"sensed_{kind}",
        "cursor_column": "at",
    }
    watching.apply({**sensor, "where": "at::text LIKE '%'"}).start().until("watching")
    piply.write(".env", f"SHOP={url.replace(postgres.password, 'mistaken-word')}")
    watching.until("failing")
    postgres.query(f"INSERT INTO sensed_{kind} VALUES ('{second}')")
    piply.write(".env", f"SHOP={url}")
    assert spans(watching, 1) == [(first, second, "1")]
    assert postgres.password not in watching.stored()
    assert "mistaken-word" not in watching.stored()


def test_a_column_that_cannot_be_read_exactly_is_refused(watching, postgres):
    postgres.query("CREATE TABLE rounded (at real); INSERT INTO rounded VALUES (0.1)")
    sensor = {"type": "sql_sensor", "connection": postgres.url, "table": "rounded", "cursor_column": "at"}
    assert "at cannot be read exactly" in watching.apply(sensor).start().until("failing")["error"]
