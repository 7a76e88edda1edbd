"""`logs`."""

import sys
import time
from collections.abc import Iterator
from typing import Any

import click

from piply.cli.output import output_option, plain, print_data
from piply.cli.target import Target, run_argument, with_target
from piply.operations.logs import LogChunk, LogPage, read

_FOLLOW_INTERVAL = 0.1


@click.command()
@run_argument
@click.option("--task", "task_id", metavar="TASK", help="Only this task, as it printed it.")
@click.option("--attempt", type=click.IntRange(min=1), help="Only this attempt.")
@click.option("-f", "--follow", is_flag=True, help="Keep printing until the run ends.")
@click.option("--grep", metavar="TEXT", help="Only lines that hold this text.")
@click.option("--tail", type=click.IntRange(min=0), metavar="N", help="Only each log's last lines.")
@output_option
@with_target()
def logs(target: Target, run_id: str, follow: bool, output: str | None, **filters: Any) -> None:
    """Print a run's logs. RUN is an id, the start of one, or a pipeline's name for its newest run."""
    cursor, as_data = None, output in ("json", "yaml")
    while True:
        held: list[LogChunk] = []
        for page in pages(target, run_id, cursor=cursor, partial=not follow, **filters):
            run_id, cursor, ended = page["run_id"], page["cursor"], page["ended"]
            if as_data:
                held += page["chunks"]
                continue
            for chunk in page["chunks"]:
                sys.stdout.write(chunk["text"] if chunk["task_id"] == filters["task_id"] else labelled(chunk))
        if held or not follow:
            print_data(held, output)
        sys.stdout.flush()
        if ended or not follow:
            return
        filters["tail"] = None  # a log that begins from now on is wanted whole
        time.sleep(_FOLLOW_INTERVAL)


def pages(target: Target, run_id: str, *, cursor: str | None, **filters: Any) -> Iterator[LogPage]:
    """All that is written so far."""
    more = True
    while more:
        page = target.call(read, run_id, cursor=cursor, **filters)
        run_id, cursor, more = page["run_id"], page["cursor"], page["more"]
        yield page


def labelled(chunk: LogChunk) -> str:
    """The chunk's lines, each after its task's name."""
    attempt = f" #{chunk['attempt']}" if chunk["attempt"] > 1 else ""
    label = f"[{plain(chunk['task_id'])}{attempt}] "
    return label + chunk["text"].removesuffix("\n").replace("\n", f"\n{label}") + "\n"
