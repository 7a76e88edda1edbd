"""The status page under load: a huge run, a huge log, and many viewers.

The bounds on time are this benchmark's reading of "stays usable" and "not delayed".
"""

import threading
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

import httpx

from tests.benchmarks import processes, work
from tests.benchmarks.checks import expect
from tests.benchmarks.lines import Under
from tests.benchmarks.rows import logs
from tests.benchmarks.rows.commands import run_checked
from tests.benchmarks.rows.latency import slot_delay
from tests.benchmarks.stamps import Stamps
from tests.benchmarks.tools.piply import PIPLY

EVENT_STREAM = "/live"


def _run_id(client):
    return processes.timed_get(client, "/api/runs")[1].json()[0]["id"]


def large_run_trial(folders):
    folder = next(folders)
    PIPLY.write(folder, {work.NAME: work.fan(5000)})
    run_checked(PIPLY, folder, 5000)
    with PIPLY.serve(folder) as client:
        while True:
            yield {"page": processes.timed_get(client, f"/runs/{_run_id(client)}")[0]}


def large_log_trial(folders):
    """The memory added by the run's page and by reading its log's start, its end, and a search of it."""
    folder, size = next(folders), 1000 * logs.MB
    PIPLY.write(folder, {work.NAME: work.fan(1, work.shell(logs.printing(size)))})
    run_checked(PIPLY, folder, 1)
    logs.check_log(PIPLY.log(folder), size)
    with PIPLY.serve(folder) as client:
        page = f"/runs/{_run_id(client)}"
        before = processes.memory(folder)
        while True:
            with processes.memory_readings(folder) as readings:
                for query in ("", "?tail=100", "?grep=absent"):
                    processes.timed_get(client, f"/api{page}/logs{query}")
                processes.timed_get(client, page)
            yield {"added": max(readings) - before}


@contextmanager
def _open_page(client):
    """A viewer of the front page, who fetches it again at each event."""
    processes.timed_get(client, "/")
    with client.stream("GET", EVENT_STREAM) as events:
        expect(f"the answer to {EVENT_STREAM}", events.status_code, 200)

        def follow():
            with suppress(httpx.HTTPError, RuntimeError):  # the stream or the client is closed under it
                for line in events.iter_lines():
                    if line.startswith("data:"):
                        client.get("/")

        threading.Thread(target=follow, daemon=True).start()
        yield


def viewers_trial(folders, count):
    for folder in folders:
        stamps = Stamps(folder)
        PIPLY.write(folder, {work.NAME: stamps.pipeline(schedule={"every": "1s"})})
        with PIPLY.serve(folder) as client, ExitStack() as viewers:
            for _ in range(count):
                viewers.enter_context(_open_page(client))
            delay = slot_delay(stamps, period=1)
        yield {"delay": delay}


def pages(bench):
    results = bench.measure({"piply": large_run_trial})
    yield results.line("pages: a run of 5,000 tasks, warm", "page", Under(1))
    results = bench.measure({"piply": large_log_trial})
    yield results.line("pages: added by a 1 GB log, warm", "added", Under(50 * logs.MB), unit="bytes")
    results = bench.measure(
        {"piply": partial(viewers_trial, count=50), "no page": partial(viewers_trial, count=0)}
    )
    yield results.line("pages: slot with 50 open, fresh", "delay", Under(0.03))


ROWS = {"pages": pages}
