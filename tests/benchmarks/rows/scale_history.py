"""Every reading command, route and page, on a million task runs of history and on ten thousand."""

import statistics
from functools import partial

from piply.operations.routes import ROUTES
from tests.benchmarks import history, processes, work
from tests.benchmarks.checks import NotMeasuredError, expect, wait_for
from tests.benchmarks.lines import Within
from tests.benchmarks.tools.piply import PIPLY, state

COMMANDS = [
    "status",
    "list",
    "runs",
    "runs {pipeline_id}",
    "runs --status failed",
    "runs --tenant tenant3",
    "logs {run_id}",
    "artifacts {run_id}",
    "tasks list {pipeline_id}",
    "get pipelines",
    "get runs",
    "describe pipeline/{pipeline_id}",
    "describe run/{run_id}",
    "events",
    "history",
    "export",
    "diff",
    "plan {pipeline_id}",
    "graph {pipeline_id}",
    "report {pipeline_id}",
    "upcoming {pipeline_id}",
]
PAGES = [
    "/",
    "/pipelines",
    "/pipelines/{pipeline_id}",
    "/runs",
    "/runs/{run_id}",
    "/execution-matrix",
    "/logs",
    "/revisions",
    "/settings",
    "/wallboard",
]
QUERIES = {
    "/api/logs": "?text=p0",
    "/api/resources": "?kind=template",
    "/api/describe": "?kind=pipeline&name={pipeline_id}",
}
PATHS = [
    *(each.path.replace(":path", "") + QUERIES.get(each.path, "") for each in ROUTES if each.method == "GET"),
    "/api/runs?status=failed",
    "/healthz",
    "/metrics",
    *PAGES,
]
READINGS = [*(f"piply {command}" for command in COMMANDS), *PATHS]


def _prepare(folder, task_runs):
    """Make the history, with one real run at its end, and return what fills each `{name}`."""
    pipelines = work.many(20)
    for pipeline in pipelines.values():
        pipeline["schedule"] = {"cron": "0 0 29 2 *"}  # has a next slot, and stays out of the way
    PIPLY.write(folder, pipelines)
    PIPLY.apply(folder)
    history.generate(folder, task_runs // 10)
    expect("tasks", PIPLY.run(folder, "p0").statuses, {"success": 10})
    with state(folder) as db:
        expect("task runs", db.value("SELECT count(*) FROM task_runs"), task_runs + 10)
        run_id = db.value("SELECT id FROM runs ORDER BY number DESC LIMIT 1")
    return {"pipeline_id": "p0", "run_id": run_id, "task_id": "t0", "number": 1}


def _time(reading, names, folder, client):
    """One reading that fails must not hide the others."""
    try:
        filled = reading.format(**names)
        if filled.startswith("/"):
            return statistics.median(processes.timed_get(client, filled)[0] for _ in range(5))
        return PIPLY.command(folder, *filled.split()[1:]).seconds
    except KeyError as error:
        return NotMeasuredError(f"the benchmark has no value for {error}")
    except NotMeasuredError as error:
        return error


def history_trial(folders, task_runs):
    folder = next(folders)
    names = _prepare(folder, task_runs)
    with PIPLY.serve(folder) as client:
        wait_for("the first apply", lambda: client.get(PIPLY.list_path).json())
        while True:
            yield {reading: _time(reading, names, folder, client) for reading in READINGS}


def scale_history(bench):
    sizes = {"small": 10_000, "large": 1_000_000}
    results = bench.measure({label: partial(history_trial, task_runs=size) for label, size in sizes.items()})
    for reading in READINGS:
        yield results.line(f"history: {reading}", reading, Within(2, "small"), subject="large")


ROWS = {"scale-history": scale_history}
