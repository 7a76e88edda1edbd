"""`worker`."""

import os
import re
import signal
import socket
from pathlib import Path

import click

from piply.cli.controller import log_to_stderr
from piply.cli.output import note
from piply.cli.target import plain_errors
from piply.errors import ConflictError
from piply.manifest.units import parse_duration
from piply.runner.remote import address
from piply.store import locks
from piply.store.folder import FOLDER_NAME, StateFolder


def _name(_: click.Context, __: click.Parameter, value: str | None) -> str | None:
    if value is not None and not re.fullmatch(r"\w[\w.-]{0,127}", value):
        raise click.BadParameter("use letters, digits, '.', '_' and '-'.")
    return value


def _queue(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> str:
    if len(values) > 1 or "," in values[0]:  # as Celery's worker takes them
        raise click.BadParameter("a worker serves one queue: start one for each, with a --name of its own.")
    if not re.fullmatch(r"\S+", values[0]):
        raise click.BadParameter("a queue's name has no spaces, and is not empty.")
    return values[0]


def _lease(_: click.Context, __: click.Parameter, value: str) -> float:
    try:
        seconds = parse_duration(value)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None
    if not 2 <= seconds <= 3600:
        raise click.BadParameter("it must be between 2s and 1h.")
    return seconds


@click.command()
@click.option(
    "--queue",
    required=True,
    multiple=True,
    metavar="NAME",
    callback=_queue,
    help="The `queue` that it serves.",
)
@click.option(
    "--concurrency", type=click.IntRange(1), metavar="N", help="Tasks at once.  [default: the CPU count]"
)
@click.option(
    "--workspace",
    default=".",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="This machine's copy of the project folder.  [default: .]",
)
@click.option(
    "--git", metavar="URL", help="Where to fetch a git source's commits.  [default: the controller's URL]"
)
@click.option("--name", callback=_name, help="What it is listed as.  [default: the host's name]")
@click.option(
    "--lease", default="25s", show_default=True, callback=_lease, help="The silence that counts as its death."
)
def worker(
    queue: str, concurrency: int | None, workspace: Path, git: str | None, name: str | None, lease: float
) -> None:
    """Run the tasks of a queue on this machine, for the controller behind PIPLY_BROKER."""
    folder = StateFolder(workspace / "-".join(filter(None, [FOLDER_NAME, "worker", name])))
    name, slots = name or re.sub(r"[^\w.-]", "-", socket.gethostname()), concurrency or os.cpu_count() or 1
    log_to_stderr()
    with plain_errors():
        url = address.required(folder)
        from piply.worker.node import Node

        folder.create()
        try:
            locks.Lock(folder, "worker")
        except ConflictError as error:
            raise ConflictError(f"{error}. Give this one another --name.") from None
        node = Node(folder, url, name=name, queue=queue, slots=slots, lease=lease, git=git)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: node.stop())
        note(f"worker {name} serves the queue '{queue}' with {slots} slots, through {node.broker.address}")
        node.run()
