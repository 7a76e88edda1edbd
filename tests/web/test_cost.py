"""What pages cost does not grow with history, with a run's size, with a log's, or with viewers."""

import os
import subprocess
import sys
import tracemalloc
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from piply.store.database import Database
from piply.web import live
from piply.web.pages import overview
from tests.benchmarks import history
from tests.driver import manifest, shell
from tests.web.reading import SECTIONS, Read


def fan(name, size):
    return manifest(name, tasks={f"t{number}": shell("true") for number in range(size)})


def test_queries_do_not_grow_with_history(piply, serve, monkeypatch):
    piply.apply(fan("a", 3), fan("b", 3))
    client, spent, rows = serve(), Counter(), Database.rows

    def counted(db, *arguments):
        spent["queries"] += 1
        db.connection.set_progress_handler(lambda: spent.update(["steps"]), 10)
        return rows(db, *arguments)

    def costs():
        with monkeypatch.context() as patch:
            patch.setattr(Database, "rows", counted)
            for path in [*SECTIONS, "/pipelines/a", "/runs/a", "/runs?pipeline=a", "/palette?q=a"]:
                spent.clear()
                Read(client, path)
                yield path, spent.copy()

    history.generate(piply.root, 400)
    short = dict(costs())
    history.generate(piply.root, 4000)

    for path, long in costs():
        assert long["queries"] <= min(60, short[path]["queries"]), path
        # The heatmap reads a row for each busy quarter of an hour in the week.
        assert long["steps"] <= 1.2 * short[path]["steps"] + (400 if path == "/" else 20), path


def test_a_run_of_5000_tasks_is_a_small_page_that_reaches_them_all(piply, serve):
    piply.apply(fan("a", 5000))
    history.generate(piply.root, 1)
    client = serve()

    page = Read(client, "/runs/a").says("Page 1 of 50", "of 5,000 tasks")

    assert len(page.html) < 200_000
    assert "task-t4900" in Read(client, "/runs/a", page=50).values("id")
    assert "task-t2717" in Read(client, "/runs/a", q="t2717").values("id")
    assert len(Read(client, "/pipelines/a").says("4,800 more tasks").html) < 200_000
    Read(client, "/execution-matrix").says("Page 1 of 84")


def test_a_huge_log_is_never_held(piply, serve):
    piply.apply(manifest("a", tasks={"t": shell("echo first")}))
    piply("run", "a")
    os.truncate(next((piply.state / "runs").rglob("*.log")), 1 << 30)
    client = serve()
    Read(client, "/runs/a")

    tracemalloc.start()
    try:
        Read(client, "/runs/a", start=0).says("first", "1.1 GB after this")
        Read(client, "/runs/a", around=1 << 29)
        Read(client, "/runs/a", find="absent").says("stopped early")
        with client.stream("GET", "/runs/a/log.txt?task=t") as download:
            assert next(download.iter_bytes()).startswith(b"first")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

    assert peak < 20_000_000


def test_fifty_viewers_hear_of_a_change_and_share_one_rendering(piply, serve, monkeypatch):
    piply.apply(fan("a", 1))
    client, drawn, heatmap = serve(), [], overview.charts.heatmap
    monkeypatch.setattr(overview.charts, "heatmap", lambda *given: drawn.append(1) or heatmap(*given))
    monkeypatch.setattr(live, "_SHELF_LIFE", 600)

    with ExitStack() as stack, ThreadPoolExecutor(10) as pool:
        streams = [stack.enter_context(client.stream("GET", "/live")).iter_lines() for _ in range(50)]
        assert {next(stream) for stream in streams} == {"data: changed"}
        piply.apply(fan("a", 1), fan("b", 1))
        assert {next(filter(None, stream)) for stream in streams} == {"data: changed"}
        list(pool.map(lambda _: Read(client, "/").says("Revision 2"), streams))
        assert len(drawn) == 1

        piply.apply(fan("a", 1))
        Read(client, "/").says("Revision 3")


def test_a_server_imports_nothing_for_pages_until_one_is_asked_for(piply, project):
    script = """
import http.client, pathlib, sys
from piply.api.server import Server
from piply.operations.project import Project
from piply.store.folder import StateFolder

server = Server(Project(StateFolder(pathlib.Path(".piply"))), "127.0.0.1", 0)
server.start()
for path in ("/healthz", "/"):
    connection = http.client.HTTPConnection(server.url.removeprefix("http://"))
    connection.request("GET", path)
    connection.getresponse().read()
    print(*sorted({"jinja2", "fast_sugiyama", "piply.web.pages"} & set(sys.modules)))
"""
    said = subprocess.run([sys.executable, "-c", script], cwd=piply.root, capture_output=True, text=True)

    assert said.stdout.splitlines() == ["", "jinja2 piply.web.pages"], said.stderr
