"""Takes samples from each contender in turn, and turns them into lines of the table.

A trial is a generator function. It gets an endless supply of empty folders, sets up, and then yields a
sample, `{metric: value}`, each time it is asked. It checks the work before it yields.
"""

import itertools
import statistics
import tempfile
from contextlib import ExitStack, closing, nullcontext
from functools import partial
from pathlib import Path
from typing import NamedTuple

import httpx

from tests.benchmarks import processes
from tests.benchmarks.checks import NotMeasuredError
from tests.benchmarks.environments import HOME, clock
from tests.benchmarks.lines import Figure, Line

PATIENCE = 5
"""Seconds for each repeat asked for. A contender that has taken longer in all gives no more samples."""


class Bench(NamedTuple):
    repeat: int
    peers: bool

    def compare(self, trial, *tools, **options):
        """Put each tool through `trial(tool, folders, **options)`."""
        return self.measure({tool.label: partial(trial, tool, **options) for tool in self.among(tools)})

    def among(self, tools):
        return [tool for tool in tools if self.peers or tool.label == "piply"]

    def measure(self, trials, watch_memory=False):
        """Run labelled trials. `watch_memory` adds the metric `peak`, and costs them some CPU."""
        HOME.mkdir(exist_ok=True)
        with ExitStack() as stack:
            scratch = stack.enter_context(tempfile.TemporaryDirectory(dir=HOME, prefix="work-"))
            stack.enter_context(processes.adopting_orphans())
            contenders = {}
            for label, trial in trials.items():
                home = Path(tempfile.mkdtemp(dir=scratch))
                source = stack.enter_context(closing(trial(_empty_folders(home))))
                contenders[label] = _Contender(home, source)
            for _, contender in itertools.product(range(self.repeat), contenders.values()):
                if not contender.failure and contender.spent < PATIENCE * self.repeat:
                    contender.sample(watch_memory)
        return Results(contenders)


def _empty_folders(home):
    while True:
        yield Path(tempfile.mkdtemp(dir=home))


class _Contender:
    def __init__(self, home, source):
        self.home, self.source = home, source
        self.samples, self.failure, self.spent = [], None, 0

    def sample(self, watch_memory):
        started = clock()
        try:
            with processes.memory_readings(self.home) if watch_memory else nullcontext() as readings:
                sample = next(self.source)
        except (NotMeasuredError, httpx.HTTPError, OSError) as error:
            self.failure = error
            return
        self.samples.append(sample | {"peak": max(readings)} if watch_memory else sample)
        self.spent += clock() - started

    def figure(self, metric):
        """None if it doesn't give this metric. A sample may hold an error in place of a value."""
        values = [sample[metric] for sample in self.samples if metric in sample]
        if failure := self.failure or next((value for value in values if isinstance(value, Exception)), None):
            return Figure(failure=str(failure) or repr(failure))
        return Figure(statistics.median(values), len(values)) if values else None


class Results(NamedTuple):
    contenders: dict

    def line(self, name, metric, target, *, subject="piply", beside=None, unit="s"):
        """`subject`'s figure beside those of the other contenders, or of those whose labels are given."""
        others = {
            label: figure
            for label, contender in self.contenders.items()
            if label != subject
            and (beside is None or label in beside)
            and (figure := contender.figure(metric))
        }
        return Line(name, self.contenders[subject].figure(metric), others, target, unit)
