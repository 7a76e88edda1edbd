"""A task that prints a great deal."""

import shutil
from functools import partial

from tests.benchmarks import work
from tests.benchmarks.checks import expect
from tests.benchmarks.lines import Faster, Within
from tests.benchmarks.rows.commands import run_checked
from tests.benchmarks.tools.make import MAKE
from tests.benchmarks.tools.piply import PIPLY
from tests.benchmarks.tools.runrail import RUNRAIL

MB = 10**6
_FIRST = 100_000_000  # from here each line of `seq` has ten bytes
_SECRET = "s3cr3t-0f-the-benchmark"


def printing(size):
    return f"seq {_FIRST} {_FIRST + size // 10 - 1}"


def check_log(log, size):
    """Returns the few bytes that may come before what `printing` printed."""
    with log.open("rb") as file:
        head = file.read(200).partition(b"%d\n" % _FIRST)[0]
        expect("bytes in the log", log.stat().st_size - len(head), size)
        file.seek(-10, 2)
        expect("the log's last line", int(file.read()), _FIRST + size // 10 - 1)
    return head


def logs_trial(tool, folders, size):
    for folder in folders:
        tool.write(folder, {work.NAME: work.fan(1, work.shell(printing(size)))})
        times = run_checked(tool, folder, 1)
        check_log(tool.log(folder), size)
        shutil.rmtree(folder)  # or writing it back to disk would slow the next contender
        yield times


def secret_trial(folders, size):
    task = work.shell(f"printenv KEY; {printing(size)}") | {"env": {"KEY": "${secret:KEY}"}}
    for folder in folders:
        (folder / "secrets.env").write_text(f"KEY={_SECRET}\n")
        PIPLY.write(
            folder, {work.NAME: work.fan(1, task)}, secrets={"backend": "file", "path": "secrets.env"}
        )
        times = run_checked(PIPLY, folder, 1)
        expect("the printed secret", check_log(PIPLY.log(folder), size), b"***\n")
        shutil.rmtree(folder)
        yield times


def logs(bench):
    trials = {
        tool.label: partial(logs_trial, tool, size=100 * MB) for tool in bench.among([PIPLY, RUNRAIL, MAKE])
    }
    results = bench.measure(trials | {"secret": partial(secret_trial, size=100 * MB)})
    line = partial(results.line, metric="run", beside=[RUNRAIL.label, MAKE.label])
    yield line("logs: start to end, fresh", target=Faster(2, "RunRail"))
    yield line("logs: piply masks a secret", target=Faster(1, "RunRail"), subject="secret")

    sizes = {f"{size} MB": partial(secret_trial, size=size * MB) for size in (100, 500)}
    results = bench.measure(sizes, watch_memory=True)
    yield results.line(
        "logs: flat memory at 500 MB", "peak", Within(1.2, "100 MB"), subject="500 MB", unit="bytes"
    )


ROWS = {"logs": logs}
