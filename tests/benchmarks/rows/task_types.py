"""`api` and `sql` tasks beside shell tasks. A type that imported its library each time would stand out."""

import sqlite3
from contextlib import closing
from functools import partial

from tests.benchmarks import work
from tests.benchmarks.checks import expect
from tests.benchmarks.lines import Within
from tests.benchmarks.rows.commands import run_checked, shell_trial
from tests.benchmarks.tools.piply import PIPLY
from tests.servers import http_server

SIZE = 500


def api_trial(folders):
    for folder in folders:
        with http_server() as server:
            PIPLY.write(folder, {work.NAME: work.fan(SIZE, {"type": "api", "url": server.url})})
            times = run_checked(PIPLY, folder, SIZE)
        expect("requests", len(server.requests), SIZE)
        yield times


def sql_trial(folders):
    task = {"type": "sql", "connection": "sqlite:///shop.db", "query": "SELECT id FROM orders"}
    for folder in folders:
        with closing(sqlite3.connect(folder / "shop.db")) as db:
            db.execute("CREATE TABLE orders AS SELECT 7 AS id")
        PIPLY.write(folder, {work.NAME: work.fan(SIZE, task)})
        times = run_checked(PIPLY, folder, SIZE)
        expect("outputs", PIPLY.outputs(folder), [[{"id": 7}]] * SIZE)
        yield times


def types(bench):
    shell = partial(shell_trial, PIPLY, size=SIZE, shape=work.fan)
    results = bench.measure({"api": api_trial, "sql": sql_trial, "shell": shell})
    for kind in ("api", "sql"):
        name = f"types: {kind}, whole command, fresh"
        yield results.line(name, "command", Within(None, "shell"), subject=kind, beside=["shell"])


ROWS = {"types": types}
