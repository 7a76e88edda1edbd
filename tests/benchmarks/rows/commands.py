"""`piply run` with no controller, on pipelines of trivial tasks."""

from functools import partial

from tests.benchmarks import work
from tests.benchmarks.checks import expect
from tests.benchmarks.lines import Faster
from tests.benchmarks.tools.make import MAKE
from tests.benchmarks.tools.mr_piply import MR_PIPLY
from tests.benchmarks.tools.piply import PIPLY
from tests.benchmarks.tools.runrail import RUNRAIL

PANDAS = ("pandas==3.1.2", "numpy==2.4.6")


def run_checked(tool, folder, count):
    ran = tool.run(folder)
    expect("tasks", ran.statuses, {"success": count})
    return ran.times


def shell_trial(tool, folders, size, shape):
    for folder in folders:
        tool.write(folder, {work.NAME: shape(size)})
        yield run_checked(tool, folder, size)


def functions_trial(tool, folders, size, with_pandas=False):
    tool.environment.install(*PANDAS if with_pandas else ())
    keys = {"preload": ["pandas"]} if with_pandas else {}  # mr-piply ignores the key, and imports once anyway
    task = {"type": "python", "path": "steps.py", "function": "one"}
    for folder in folders:
        (folder / "steps.py").write_text("import pandas\n" * with_pandas + "def one():\n    return 1\n")
        tool.write(folder, {work.NAME: work.fan(size, task, **keys)})
        times = run_checked(tool, folder, size)
        expect("outputs", tool.outputs(folder), [1] * size)
        yield times


def one_trial(tool, folders):
    for folder in folders:
        tool.write(folder, {work.NAME: work.fan(1)})
        yield {state: run_checked(tool, folder, 1)["command"] for state in ("fresh", "warm")}


def shell_row(bench, name, shape, size, times):
    results = bench.compare(shell_trial, PIPLY, *MR_PIPLY, RUNRAIL, MAKE, size=size, shape=shape)
    commands = [tool.label for tool in (*MR_PIPLY, MAKE)]
    runs = [RUNRAIL.label, MAKE.label]
    yield results.line(f"{name}: whole command, fresh", "command", Faster(times, "mr-piply"), beside=commands)
    yield results.line(f"{name}: start to end, fresh", "run", Faster(times, "RunRail"), beside=runs)


def functions(bench):
    results = bench.compare(functions_trial, PIPLY, *MR_PIPLY, size=500)
    yield results.line("functions: whole command, fresh", "command", Faster(5, "mr-piply"))


def heavy(bench):
    results = bench.compare(functions_trial, PIPLY, *MR_PIPLY, size=100, with_pandas=True)
    yield results.line("heavy: whole command, fresh", "command", Faster(1.5, "mr-piply"))


def one(bench):
    results = bench.compare(one_trial, PIPLY, *MR_PIPLY, MAKE)
    for state in ("fresh", "warm"):
        yield results.line(f"one: whole command, {state}", state, Faster(1.5, "mr-piply"))


ROWS = {
    "fan": partial(shell_row, name="fan", shape=work.fan, size=500, times=5),
    "chain": partial(shell_row, name="chain", shape=work.chain, size=200, times=4),
    "functions": functions,
    "heavy": heavy,
    "one": one,
}
