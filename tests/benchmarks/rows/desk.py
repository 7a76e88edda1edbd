"""Work at the desk: a build with nothing to do, and functions on threads."""

import json

from tests.benchmarks import processes, work
from tests.benchmarks.checks import expect
from tests.benchmarks.lines import Faster, Within
from tests.benchmarks.tools.piply import PIPLY
from tests.benchmarks.tools.ploomber import PLOOMBER
from tests.benchmarks.tools.slimflow import SLIMFLOW

_STEPS = """
from pathlib import Path

def make(product):
    Path(product).write_text("made")
"""

# Follows a tool's `threads_script`, which defines `build` and `run`.
_TIMING = """
import json, pathlib, sys, time

size, threads = map(int, sys.argv[1:])
called = []
started = time.perf_counter()
graph = build([lambda number=number: called.append(number) for number in range(size)])
built = time.perf_counter()
run(graph, threads)
ended = time.perf_counter()
result = {"called": sorted(called), "run": ended - built, "whole": ended - started}
pathlib.Path("result.json").write_text(json.dumps(result))
"""


def fresh_trial(tool, folders, size):
    folder = next(folders)
    (folder / "steps.py").write_text(_STEPS)
    (folder / "out").mkdir()
    tool.write_products(folder, [f"out/{number}.txt" for number in range(size)])

    def products():
        return {path.name: path.stat().st_mtime_ns for path in folder.glob("out/*.txt")}

    tool.build(folder)
    made = products()
    expect("products", len(made), size)
    while True:
        seconds, up_to_date = tool.build(folder)
        expect("tasks up to date", up_to_date, size)
        expect("products left alone", products() == made, True)
        yield {"command": seconds}


def threads_trial(tool, folders, size):
    for folder in folders:
        (folder / "flow.py").write_text(tool.threads_script + _TIMING)
        processes.run([tool.environment.program("python"), "flow.py", str(size), str(work.PARALLEL)], folder)
        result = json.loads((folder / "result.json").read_text())
        expect("functions called", result.pop("called"), list(range(size)))
        yield result


def fresh(bench):
    results = bench.compare(fresh_trial, PIPLY, PLOOMBER, size=500)
    yield results.line("fresh: whole command, warm", "command", Faster(15, "Ploomber"))


def threads(bench):
    results = bench.compare(threads_trial, PIPLY, SLIMFLOW, size=10_000)
    # slimflow takes quadratic time to build a graph, which alone would flatter piply.
    yield results.line("threads: the run alone, no state", "run", Within(2, "slimflow"))
    yield results.line("threads: build and run, no state", "whole", Within(2, "slimflow"))


ROWS = {"fresh": fresh, "threads": threads}
