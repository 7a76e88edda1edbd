"""piply against itself: ten times the work may take twelve times the time and memory."""

import math
from functools import partial

from tests.benchmarks import work
from tests.benchmarks.lines import Within
from tests.benchmarks.rows import commands, desk, latency, logs, manifests, serving
from tests.benchmarks.tools.piply import PIPLY

# name: (trial, usual size, {what is timed: metric})
CASES = {
    "fan": (partial(commands.shell_trial, shape=work.fan), 500, {"time": "command"}),
    "chain": (partial(commands.shell_trial, shape=work.chain), 200, {"time": "command"}),
    "functions": (commands.functions_trial, 500, {"time": "command"}),
    "heavy": (partial(commands.functions_trial, with_pandas=True), 100, {"time": "command"}),
    "logs": (logs.logs_trial, 100 * logs.MB, {"time": "command"}),
    "validate": (manifests.validate_trial, 1000, {"time": "command"}),
    "apply": (manifests.apply_trial, 1000, {"time": "first", "time unchanged": "again"}),
    "reload": (partial(manifests.reload_trial, file_each=True), 1000, {"time": "live"}),
    "burst": (latency.burst_trial, 100, {"time": "delay"}),
    "list": (serving.list_trial, 1000, {"time": "request"}),
    "idle": (serving.idle_trial, 1000, {}),
    "fresh": (desk.fresh_trial, 500, {"time": "command"}),
}


def scaled(bench, name):
    trial, size, timed = CASES[name]
    trials = {"usual": partial(trial, PIPLY, size=size), "10x": partial(trial, PIPLY, size=10 * size)}
    results = bench._replace(repeat=math.ceil(bench.repeat / 3)).measure(trials, watch_memory=True)
    line = partial(results.line, target=Within(12, "usual"), subject="10x")
    for what, metric in timed.items():
        yield line(f"scale: {name}, {what}", metric)
    yield line(f"scale: {name}, memory", "peak" if timed else "memory", unit="bytes")


ROWS = {f"scale-{name}": partial(scaled, name=name) for name in CASES}
