"""Checking, applying and reloading a thousand pipelines of ten tasks."""

import itertools
import time
from functools import partial

from tests.benchmarks import processes, work
from tests.benchmarks.checks import expect, wait_for
from tests.benchmarks.lines import Faster
from tests.benchmarks.tools.mr_piply import MR_PIPLY
from tests.benchmarks.tools.piply import PIPLY
from tests.benchmarks.tools.runrail import RUNRAIL

SIZE = 1000


def validate_trial(tool, folders, size):
    for folder in folders:
        tool.write(folder, work.many(size))
        seconds, count = tool.validate(folder)
        expect("valid pipelines", count, size)
        yield {"command": seconds}


def apply_trial(tool, folders, size):
    for folder in folders:
        tool.write(folder, work.many(size))
        sample = {}
        for metric in ("first", "again"):
            sample[metric] = tool.apply(folder)
            expect("recorded tasks", tool.recorded_tasks(folder), size * 10)
        yield sample


def reload_trial(tool, folders, size, file_each):
    """From saving the file until the server shows the new command."""
    folder, pipelines, name = next(folders), work.many(size), f"p{size // 2}"
    if file_each:
        work.write_yaml(folder / "piply.yaml", {"version": "1", "include": ["pipelines/*.yaml"]})
        for each, pipeline in pipelines.items():
            work.write_yaml(folder / "pipelines" / f"{each}.yaml", {"pipelines": {each: pipeline}})
    else:
        tool.write(folder, pipelines)
    file = folder / (f"pipelines/{name}.yaml" if file_each else "piply.yaml")
    original = file.read_text()
    with tool.serve(folder) as client:

        def shows(command):
            return command in client.get(f"/api/pipelines/{name}").text

        wait_for("the first apply", partial(shows, f"echo {name} t0"))
        for number in itertools.count():
            command = f"echo edit {number} is live"
            edited = original.replace(f"echo {name} t0", command)
            time.sleep(0.5)  # whatever follows a change is over by then
            started = time.perf_counter()
            file.write_text(edited)
            wait_for("the edit", partial(shows, command))
            seconds = time.perf_counter() - started
            processes.timed_get(client, f"/api/pipelines/p{size - 1}")  # the others are still there
            yield {"live": seconds}


def validate(bench):
    results = bench.compare(validate_trial, PIPLY, *MR_PIPLY, size=SIZE)
    yield results.line("validate: one file, no state", "command", Faster(4, "mr-piply"))


def apply(bench):
    results = bench.compare(apply_trial, PIPLY, RUNRAIL, size=SIZE)
    yield results.line("apply: fresh", "first", Faster(5, "RunRail"))
    yield results.line("apply: unchanged, warm", "again", Faster(15, "RunRail"))


def reload(bench):
    trial = partial(reload_trial, size=SIZE)
    trials = {tool.label: partial(trial, tool, file_each=False) for tool in bench.among([PIPLY, *MR_PIPLY])}
    results = bench.measure(trials | {"a file each": partial(trial, PIPLY, file_each=True)})
    # mr-piply has one file on both lines: 0.1.8 reads no other layout, and 0.3.4 parses every file again.
    line = partial(results.line, metric="live", beside=[tool.label for tool in MR_PIPLY])
    yield line("reload: a file each, warm", target=Faster(10, "mr-piply"), subject="a file each")
    yield line("reload: one file, warm", target=Faster(3, "mr-piply"))


ROWS = {"validate": validate, "apply": apply, "reload": reload}
