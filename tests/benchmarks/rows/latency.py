"""How soon a running server starts a task, after a request, a slot or a file."""

import itertools
import math
import statistics
import time
from contextlib import ExitStack

from tests.benchmarks import work
from tests.benchmarks.checks import expect
from tests.benchmarks.lines import Faster
from tests.benchmarks.stamps import Stamps, phases
from tests.benchmarks.tools.mr_piply import MR_PIPLY
from tests.benchmarks.tools.piply import PIPLY
from tests.benchmarks.tools.runrail import RUNRAIL

EVENTS = 5
"""A sample of `trigger` or `slot` is the median of this many."""


def trigger_trial(tool, folders):
    folder = next(folders)
    stamps, pauses = Stamps(folder), phases(tool)
    tool.write(folder, {work.NAME: stamps.pipeline()})
    with tool.serve(folder) as client:

        def delay():
            time.sleep(0.1 + next(pauses))
            asked = time.time()
            tool.trigger(client, work.NAME)
            return stamps.delay(asked)

        delay()  # warms up
        while True:
            yield {"delay": statistics.median(delay() for _ in range(EVENTS))}


def slot_delay(stamps, period):
    """The median delay after each of the next few slots."""
    first = math.ceil(time.time() / period) * period
    return statistics.median(stamps.delay(first + number * period) for number in range(EVENTS))


def every_second_trial(folders):
    for folder in folders:
        stamps = Stamps(folder)
        PIPLY.write(folder, {work.NAME: stamps.pipeline(schedule={"every": "1s"})})
        with PIPLY.serve(folder):
            delay = slot_delay(stamps, period=1)
        yield {"delay": delay}


def every_minute_trial(folders):
    """RunRail has a slot a minute at most, so several servers, each with its own polling phase, share one."""
    while True:
        with ExitStack() as servers:
            each = []
            for folder in itertools.islice(folders, EVENTS):
                each.append(Stamps(folder))
                RUNRAIL.write(folder, {work.NAME: each[-1].pipeline(schedule={"cron": "* * * * *"})})
                servers.enter_context(RUNRAIL.serve(folder))
            slot = math.ceil((time.time() + 1) / 60) * 60
            delay = statistics.median(stamps.delay(slot) for stamps in each)
        yield {"delay": delay}


def _lone_slot(earliest):
    """An instant, and an interval aligned to the epoch that falls on it and on no other for ten minutes."""
    instants = itertools.count(math.ceil(earliest))
    return next(
        (instant, every) for instant in instants for every in range(600, 86_400) if not instant % every
    )


def burst_trial(tool, folders, size):
    tool.environment.install()
    for folder, pause in zip(folders, phases(tool), strict=True):
        stamps = Stamps(folder)
        slot, interval = _lone_slot(time.time() + 5 + size / 200 + pause)
        pipeline = stamps.pipeline(schedule={"every": f"{interval}s"})
        tool.write(folder, {f"p{number}": pipeline for number in range(size)})
        with tool.serve(folder):
            expect("the server was up before the slot", time.time() < slot, True)
            delay = stamps.delay(slot, count=size)
        expect("tasks since the slot", len(stamps.since(slot)), size)
        yield {"delay": delay}


def sensor_trial(tool, folders):
    folder = next(folders)
    stamps, inbox = Stamps(folder), folder / "inbox"
    inbox.mkdir()
    sensors = {"inbox": {"type": "file_sensor", "path": "inbox"}}
    tool.write(folder, {work.NAME: stamps.pipeline(sensors=sensors)})
    with tool.serve(folder):
        for number, pause in enumerate(phases(tool)):
            time.sleep(max(pause, 1))  # the first also lets the sensor take its baseline
            dropped = time.time()
            (inbox / f"{number}.csv").write_text("id\n1\n")
            yield {"delay": stamps.delay(dropped, seconds=30)}


def trigger(bench):
    results = bench.compare(trigger_trial, PIPLY, RUNRAIL)
    yield results.line("trigger: warm", "delay", Faster(15, "RunRail"))


def slot(bench):
    trials = {PIPLY: every_second_trial, RUNRAIL: every_minute_trial}
    results = bench.measure({tool.label: trials[tool] for tool in bench.among(trials)})
    yield results.line("slot: fresh", "delay", Faster(20, "RunRail"))


def burst(bench):
    results = bench.compare(burst_trial, PIPLY, *MR_PIPLY, size=100)
    yield results.line("burst: fresh", "delay", Faster(15, "mr-piply"))


def sensor(bench):
    results = bench.compare(sensor_trial, PIPLY, *MR_PIPLY)
    yield results.line("sensor: warm", "delay", Faster(3, "mr-piply"))


ROWS = {"trigger": trigger, "slot": slot, "burst": burst, "sensor": sensor}
