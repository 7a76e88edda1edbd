"""Statements are run by a real SQLite."""

import json
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from piply.errors import InputError
from piply.plan.values import Scope
from piply.supervisor.protocol import Output

TEXT = st.lists(st.sampled_from([*"'\";\\?%\n\0", "--", "/*", "{x}", "$$"]) | st.text()).map("".join)


def rows(template, authored=None, outputs=None, **data):
    with closing(sqlite3.connect(":memory:")) as database:
        for pieces, values in Scope(authored or {}, data, outputs or {}).sql(template):
            found = database.execute("?".join(pieces), values).fetchall()
    return found


@given(value=TEXT)
def test_data_arrives_byte_for_byte(value):
    template = """
        CREATE TABLE t (a TEXT, b, c, d);  -- it's {x}; {nothing}
        INSERT INTO t VALUES ({x}, '{x}', 'it''s %{x}%;{x}', {quoted});
        SELECT * FROM t /* ; {x} */ WHERE a = {x};
    """
    assert rows(template, {"quoted": "'{x}'"}, x=value) == [(value, value, f"it's %{value}%;{value}", value)]


@pytest.mark.parametrize(
    ("text", "bare"),
    [
        ("5", 5),
        ("-2", -2),
        ("1.5", 1.5),
        ("007", "007"),
        ("1.10", "1.10"),
        ("-0", "-0"),
        ("9" * 19, "9" * 19),
    ],
)
def test_a_bare_value_is_a_number_where_nothing_is_lost(text, bare):
    assert rows("SELECT {x}, '{x}'", x=text) == [(bare, text)]


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("SELECT n FROM acme_orders WHERE n + 0 >= {n} LIMIT {n}", [(2,), (3,)]),
        ("SELECT count(*) FROM {tenant}_orders", [(3,)]),
        ('SELECT count(*) FROM main."{tenant}_orders"', [(3,)]),
        ("SELECT n FROM {table} ORDER BY {column} DESC LIMIT 1", [(3,)]),
        ("SELECT n FROM {table} WHERE name IN ({names})", [(1,), (2,)]),
        ("SELECT n FROM {table} WHERE n IN ({outputs.find.ids})", [(3,)]),
        ("SELECT count(*) FROM {table} WHERE n NOT IN ({none})", [(3,)]),
        ("SELECT {outputs.find.nothing} IS NULL, {tenant}{n}", [(1, "acme2")]),
        ("CREATE TABLE c AS SELECT {odd} AS a; SELECT a FROM c", [("it's",)]),
        ("CREATE VIEW v AS SELECT '{ds}', {column}, 1 -{minus}; SELECT * FROM v", [("2026-05-26", "n", 2)]),
        ("PRAGMA user_version = {n}; PRAGMA user_version", [(2,)]),
        (
            """CREATE TABLE log (begin, "end");
            CREATE TRIGGER keep AFTER DELETE ON {table} BEGIN
                INSERT INTO log (begin) SELECT CASE WHEN old.n > {n} THEN 'a;b' END;
                UPDATE log SET "end" = 1;
            END;
            DELETE FROM {table} WHERE n = 3; SELECT * FROM log;; -- done""",
            [("a;b", 1)],
        ),
    ],
)
def test_ordinary_queries(template, expected):
    setup = "CREATE TABLE acme_orders (n, name); INSERT INTO acme_orders VALUES (1,'a b'), (2,'c'), (3,'d');"
    outputs = {"find": Output(json.dumps({"ids": [3, 4], "nothing": None}))}
    data = {"tenant": "acme", "table": "acme_orders", "column": "n", "n": "2", "minus": "-1", "odd": "it's"}
    data |= {"ds": "2026-05-26", "names": ["a b", "c"], "none": []}
    assert rows(setup + template, outputs=outputs, **data) == expected


@pytest.mark.parametrize(
    ("template", "dialect", "expected"),
    [
        ("DO $a$ BEGIN x('{n}'); END $a$; END", "", [(["DO $a$ BEGIN x('2'); END $a$"], []), (["END"], [])]),
        ("SELECT E'\\';', INTERVAL '{n} days'", "", [(["SELECT E'\\';', INTERVAL '2 days'"], [])]),
        (
            "SELECT ARRAY[{n}], substring(a FROM {n})",
            "",
            [(["SELECT ARRAY[", "], substring(a FROM ", ")"], [2, 2])],
        ),
        ("SELECT a IS DISTINCT FROM {n}", "", [(["SELECT a IS DISTINCT FROM ", ""], [2])]),
        (
            "DELETE FROM t WHERE code = {n} OR code IN ({n}) OR size >= {n} LIMIT {n}",
            "mysql",
            [
                (
                    ["DELETE FROM t WHERE code = ", " OR code IN (", ") OR size >= ", " LIMIT ", ""],
                    ["2", "2", 2, 2],
                )
            ],
        ),
        ("COPY t TO '/my files/{n}.csv'", "", [(["COPY t TO '/my files/2.csv'"], [])]),
        ("SELECT 'a\\';' # it's\n, {n}", "mysql", [(["SELECT 'a\\';' # it's\n, ", ""], [2])]),
        (
            "CREATE PROCEDURE p() BEGIN IF a THEN b; END IF; c; END; CALL p()",
            "mysql",
            [(["CREATE PROCEDURE p() BEGIN IF a THEN b; END IF; c; END"], []), (["CALL p()"], [])],
        ),
    ],
)
def test_the_syntax_of_other_databases(template, dialect, expected):
    assert Scope({}, {"n": "2"}).sql(template, dialect) == expected


@pytest.mark.parametrize(
    "template",
    [
        "SELECT * FROM {x}",
        "SELECT * FROM {x}_orders",
        "SELECT * FROM main.{x}",
        'SELECT "{x}"',
        "SELECT 1 ORDER BY {x}",
        "SELECT DATE '{x}'",
        "SELECT E'{x}'",
        "SELECT x'{x}'",
        "SELECT '{x}",
        "DO $$ {x} $$",
        "CREATE VIEW v AS SELECT {x}",
        "CREATE VIEW v AS SELECT '{x}'",
    ],
)
def test_where_nothing_can_be_bound_syntax_is_refused(template):
    with pytest.raises(InputError, match="cannot bind it"):
        Scope({}, {"x": "a'; DROP TABLE t"}).sql(template)
