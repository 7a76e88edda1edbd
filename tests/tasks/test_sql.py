import re
import shlex
import sqlite3
import sys
from contextlib import closing

from tests.driver import eventually, manifest, shell
from tests.servers import free_port


def sql(query, *depends_on, connection="sqlite:///shop.db"):
    return {"type": "sql", "connection": connection, "query": query, "depends_on": list(depends_on)}


def test_statements_share_a_transaction_and_the_last_result_is_the_output(piply, run_tasks):
    piply.write(
        "load.sql",
        """
        BEGIN;
        CREATE TABLE orders (who TEXT, note TEXT); -- a comment; with a semicolon
        INSERT INTO orders VALUES ({who}, 'a;b'), ('{who}', '100%');
        SELECT who, note, 1 AS n, 2 AS n, x'00ff' AS raw FROM orders;
        CREATE INDEX by_who ON orders (who);
        COMMIT;
        """,
    )
    many = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT %d) SELECT i FROM n"
    run = run_tasks(
        {
            "load": {"type": "sql", "connection": "@shop", "path": "load.sql"},
            "use": shell("echo {outputs.load.1.note}", "load"),
            "undone": sql("DELETE FROM orders; SELECT * FROM misspelt", "load"),
            "vacuum": sql("VACUUM", "load", connection="shop.db"),
            "dump": sql("PRAGMA foreign_keys = ON; BEGIN; PRAGMA foreign_keys; COMMIT"),
            "at_cap": sql(many % 10_000),
            "past_cap": sql(many % 10_001),
            "use_cut": shell("echo {outputs.past_cap.0.i}", "past_cap"),
            "no_folder": sql("SELECT 1", connection="sqlite:///missing/shop.db"),
        },
        "--param=who=O'Brien",
        workspace={"connections": {"shop": "sqlite:///{project_root}/shop.db"}},
    )
    assert run.output("load")[0] == {"who": "O'Brien", "note": "a;b", "n": 1, "n_2": 2, "raw": "00ff"}
    assert run.output("use") == "100%"
    assert "statement 2 of 2: no such table: misspelt" in run.failure("undone")
    assert run.output("vacuum") is None
    assert run.output("dump") == [{"foreign_keys": 1}]
    assert len(run.output("at_cap")) == 10_000
    assert "more than 10,000 rows" in run.log("past_cap")
    assert "was cut" in run.failure("use_cut")
    assert "cannot open" in run.failure("no_folder")
    with closing(sqlite3.connect(piply.root / "shop.db")) as db:
        assert db.execute("SELECT count(*) FROM orders").fetchone() == (2,)


def test_tasks_that_read_and_then_write_one_sqlite_file_take_turns(run_tasks):
    add = sql("SELECT * FROM counter; UPDATE counter SET n = n + 1", "create")
    adders = {f"add{number}": add for number in range(12)}
    create = sql("CREATE TABLE counter AS SELECT 0 AS n")
    run = run_tasks({"create": create, **adders, "total": sql("SELECT n FROM counter", *adders)})
    assert run.output("total") == [{"n": 12}]


def test_postgresql(run_tasks, postgres):
    load = """
        CREATE TABLE sales (who text, amount numeric, day date);
        CREATE FUNCTION twice(n numeric) RETURNS numeric AS $$ BEGIN RETURN n * 2; END $$ LANGUAGE plpgsql;
        INSERT INTO sales VALUES ({who}, {amount}, '{day}'::date);
        SELECT who, twice(amount) AS amount, day FROM sales WHERE who LIKE 'O%' AND who = {who}
    """
    typed = """
        SELECT concat('{day}', '!') AS a, jsonb_build_object('n', {days}, 'd', {day}) AS b
        FROM (SELECT text '5' AS code, 5 AS n) AS t
        WHERE ({who} IS NULL OR code = {days}) AND code IN ('x', {days})
            AND n = {days} AND n <> {days} * {days}
    """
    wrong = postgres.url.replace(postgres.password, "wrong-guess")
    run = run_tasks(
        {
            "load": sql(load, connection=postgres.url),
            "undone": sql("DELETE FROM sales; SELECT 1 / 0", "load", connection=postgres.url),
            "vacuum": sql(
                "VACUUM sales", "load", connection=postgres.url.replace("postgresql:", "postgres:")
            ),
            "percent": sql("SELECT 7 % 4 AS n", connection=postgres.url),
            "product": sql("SELECT {big}*{big} - {days} AS n", connection=postgres.url),
            "constant": sql("SELECT DATE {day} - INTERVAL {days} DAY AS t", connection=postgres.url),
            "typed": sql(typed, connection=postgres.url),
            "password": sql("SELECT 1", connection=wrong),
            "refused": sql("SELECT 1", connection=postgres.url.replace(str(postgres.port), str(free_port()))),
            "dialect": sql("SELECT 1", connection="nosuchdb://127.0.0.1/x"),
        },
        *("--param=who=O'Brien", "--param=amount=1.10", "--param=day=2026-05-26", "--param=days=5"),
        "--param=big=300",
    )
    assert run.output("product") == [{"n": 89995}]
    assert run.output("load") == [{"who": "O'Brien", "amount": "2.20", "day": "2026-05-26"}]
    assert "statement 2 of 2: division by zero" in run.failure("undone")
    assert postgres.query("SELECT who FROM sales") == [("O'Brien",)]
    assert (run.output("vacuum"), run.output("percent")) == (None, [{"n": 3}])
    assert run.output("constant") == [{"t": "2026-05-21T00:00:00"}]
    assert run.output("typed") == [{"a": "2026-05-26!", "b": {"n": 5, "d": "2026-05-26"}}]
    assert "password authentication failed" in run.failure("password")
    assert "wrong-guess" not in run.failure("password")
    assert "Connection refused" in run.failure("refused")
    assert "nosuchdb" in run.failure("dialect")


def test_a_statement_that_timed_out_stops_on_the_server_and_never_commits(run_tasks, postgres):
    def query(text, *depends_on):
        return sql(text, *depends_on, connection=postgres.url)

    procedure = "CREATE PROCEDURE f() LANGUAGE plpgsql AS $$ BEGIN INSERT INTO late SELECT 1; COMMIT; END $$"
    # This one shrugs off a cancel, as any does whose task is killed outright.
    stubborn = """DO $$ BEGIN
        BEGIN PERFORM pg_sleep(600); EXCEPTION WHEN query_canceled THEN PERFORM pg_sleep(0.2); END;
        INSERT INTO late VALUES (2);
    END $$"""
    run = run_tasks(
        {
            "create": query(f"CREATE TABLE late (n int); {procedure}"),
            "commits": query("CALL f()", "create"),
            "stubborn": query(stubborn, "create") | {"timeout": "1s"},
        }
    )
    assert "timed out" in run.failure("stubborn")
    eventually(lambda: not postgres.query("SELECT 1 FROM pg_stat_activity WHERE query LIKE 'DO %'"))
    assert postgres.query("SELECT n FROM late") == [(1,)]


def test_a_missing_driver_gives_the_command_that_installs_it(run_tasks):
    run = run_tasks({"query": sql("SELECT 1", connection=f"mssql://127.0.0.1:{free_port()}/shop")})
    assert run.failure("query").endswith(f"Run: {shlex.quote(sys.executable)} -m pip install pyodbc")


def test_a_name_in_a_file_or_a_connection_is_asked_for_like_any_other(piply):
    piply.write("sql/old.sql", "SELECT {before} AS n, '{ds}' -- {comment}")
    workspace = manifest("w", "Workspace", connections={"own": "sqlite:///{tenant}.db"})
    spec = {
        "variables": {"folder": "sql"},
        "params": {"limit": {"default": "1"}},
        "tasks": {"old": {"type": "sql", "connection": "@own", "path": "{folder}/old.sql"}},
    }
    piply.apply(workspace, manifest("purge", **spec))

    for command in ("run", "plan", "backfill --from 2026-01-01 --to 2026-01-01 --dry-run"):
        assert "Pass --param before=VALUE --tenant TENANT." in piply(*command.split(), "purge", exit=1).stderr
    assert piply.json("runs") == []
    assert re.search(r"before +- +required", piply("describe", "pipeline/purge").stdout)
    run = piply.run("purge", "--tenant", "acme", "--param", "before=7")
    assert piply.output(run, "old")[0]["n"] == 7

    sensor = {"type": "sql_sensor", "connection": "@own", "table": "t"}
    unattended = workspace + manifest("purge", **spec, sensors={"rows": sensor})
    errors = piply("validate", "-f", "-", input=unattended, exit=1).stderr
    assert "nothing defines {tenant}" in errors
    assert "sensor 'rows' has no value for {tenant}" in errors
