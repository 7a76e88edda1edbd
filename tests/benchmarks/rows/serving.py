"""A server that runs nothing: how fast it lists, and what it costs."""

import statistics
import time

from tests.benchmarks import processes, work
from tests.benchmarks.checks import expect, wait_for
from tests.benchmarks.lines import Faster, Under, Within
from tests.benchmarks.stamps import Stamps
from tests.benchmarks.tools.mr_piply import MR_PIPLY
from tests.benchmarks.tools.piply import PIPLY
from tests.benchmarks.tools.runrail import RUNRAIL

IDLE_SECONDS = 10


def list_trial(tool, folders, size):
    folder = next(folders)
    tool.write(folder, work.many(size))
    with tool.serve(folder) as client:

        def request():
            seconds, response = processes.timed_get(client, tool.list_path)
            expect("pipelines listed", len(response.json()), size)
            return seconds

        wait_for("the first apply", lambda: client.get(tool.list_path).json(), pause=0.2)
        while True:
            yield {"request": statistics.median(request() for _ in range(15))}


def idle_trial(tool, folders, size, cpu=False):
    """It has run one task, so that whatever a tool starts on demand is counted."""
    for folder in folders:
        stamps = Stamps(folder)
        tool.write(folder, work.many(size - 1) | {work.NAME: stamps.pipeline()})
        with tool.serve(folder) as client:
            wait_for("the first apply", lambda: client.get(f"/api/pipelines/{work.NAME}").is_success)
            tool.trigger(client, work.NAME)
            stamps.delay(0)
            time.sleep(1)
            sample = {"cpu": _cpu_share(folder)} if cpu and tool is PIPLY else {}
            sample["memory"] = processes.memory(folder)
        yield sample


def _cpu_share(folder):
    before = processes.cpu_seconds(folder)
    time.sleep(IDLE_SECONDS)
    return (processes.cpu_seconds(folder) - before) / IDLE_SECONDS


def list_(bench):
    results = bench.compare(list_trial, PIPLY, RUNRAIL, size=1000)
    yield results.line("list: warm", "request", Faster(2, "RunRail"))


def memory(bench):
    once = bench._replace(repeat=1)  # memory hardly varies
    small = once.compare(idle_trial, PIPLY, *MR_PIPLY, size=1)
    large = once.compare(idle_trial, PIPLY, *MR_PIPLY, size=1000, cpu=True)
    yield small.line("memory: PSS, 1 pipeline, fresh", "memory", Within(1.2, "mr-piply"), unit="bytes")
    yield large.line("memory: PSS, 1,000 pipelines, fresh", "memory", Within(0.8, "mr-piply"), unit="bytes")
    yield large.line("memory: idle CPU, 1,000 pipelines", "cpu", Under(0.005), beside=[], unit="share")


ROWS = {"list": list_, "memory": memory}
