"""What a controller holds after 1,000 tasks, and after 100,000."""

import time
from functools import partial

from tests.benchmarks import processes, work
from tests.benchmarks.checks import expect, wait_for
from tests.benchmarks.lines import Within
from tests.benchmarks.tools.piply import PIPLY, state

TASKS_A_RUN = 50
RUNS_AT_ONCE = 10


def endurance_trial(folders, size):
    folder = next(folders)
    tasks = [work.shell("echo {run_id}"), {"call": "os:getpid"}] * (TASKS_A_RUN // 2)
    PIPLY.write(folder, {work.NAME: work.pipeline(tasks, max_concurrent_runs=2)})
    with PIPLY.serve(folder) as client, state(folder) as db:
        for _ in range(size // TASKS_A_RUN // RUNS_AT_ONCE):
            for _ in range(RUNS_AT_ONCE):
                PIPLY.trigger(client, work.NAME)
            wait_for(
                "the runs", lambda: not db.value("SELECT 1 FROM runs WHERE ended_at IS NULL"), pause=0.05
            )
        expect("tasks", db.value("SELECT count(*) FROM task_runs WHERE status = 'success'"), size)
        time.sleep(2)
        yield {
            each.__name__: each(folder)
            for each in (processes.memory, processes.descriptors, processes.threads)
        }


def endurance(bench):
    sizes = {"1,000": 1000, "100,000": 100_000}
    trials = {label: partial(endurance_trial, size=size) for label, size in sizes.items()}
    results = bench._replace(repeat=1).measure(trials)
    for metric, unit in {"memory": "bytes", "descriptors": "count", "threads": "count"}.items():
        name = f"endurance: {metric} after 100,000 tasks"
        yield results.line(name, metric, Within(1.1, "1,000"), subject="100,000", unit=unit)


ROWS = {"endurance": endurance}
