"""Waiting for runs at the command line: progress on standard error, the verdict on standard output."""

import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress

import click

from piply.cli.lines import Lines
from piply.cli.output import coloured, note, plain, print_data, span
from piply.cli.target import Target
from piply.errors import ConflictError
from piply.operations import launch, runs
from piply.operations.following import Family, StandIn
from piply.operations.runs import RunSummary
from piply.runner.ownership import controller_pid


def follow(
    target: Target,
    run_ids: Sequence[str],
    output: str | None = None,
    *,
    logs: bool = False,
    between: Callable[[], None] | None = None,
) -> None:
    """Wait for runs and all that follows from them, and exit 1 unless the last try of each succeeds.

    `between` is called after each piece of news, and may use the terminal.
    """
    family = Family(run_ids, lambda run_id, cursor: target.call(runs.progress, run_id, cursor))
    stand_in = StandIn(None if target.server else target.project)
    if not target.server and (pid := controller_pid(target.project.folder)):
        note(f"Handed over to the controller (pid {pid}): tasks get its environment, not this shell's.")
    cancelled: set[str] = set()
    with _interruptions() as interruptions, closing(_display(target, logs, moving=not between)) as display:
        for news in stand_in.follow(family):
            display.show(news)
            if between:
                between()
            # Newest first, or each cancelled run would let the next in the queue start.
            for run_id in reversed(family.awaited) if interruptions else ():
                if run_id in cancelled:
                    break
                cancelled.add(run_id)
                with suppress(ConflictError):  # it has just ended
                    target.call(launch.cancel, run_id)
    _print_verdict(target, family, run_ids, output)
    if family.failures():
        raise SystemExit(1)


def _display(target: Target, logs: bool, *, moving: bool) -> Lines:
    if not (moving and sys.stderr.isatty()):
        return Lines(target, logs=logs)
    from piply.cli.live import Live

    return Live(target, logs=logs)


@contextmanager
def _interruptions() -> Iterator[list[int]]:
    """Collect the first Ctrl-C or SIGTERM. A second one ends this process, and leaves the tasks to stop."""
    heard: list[int] = []

    def hear(number: int, _: object) -> None:
        heard.append(number)
        signal.signal(number, previous[number])

    previous = {int(number): signal.signal(number, hear) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield heard
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _print_verdict(target: Target, family: Family, run_ids: Sequence[str], output: str | None) -> None:
    if output in ("json", "yaml"):
        details = [target.call(runs.show, family.last_try(run_id)["id"]) for run_id in run_ids]
        print_data(details[0] if len(details) == 1 else details, output)
        return
    for run in family.runs.values():
        click.echo(f"run/{run['id']}" if output == "name" else verdict(run))


def verdict(run: RunSummary) -> str:
    took = f" in {span(run['duration_s'])}" if run["duration_s"] is not None else ""
    because = f": {plain(run['reason'])}" if run["reason"] else ""
    return f"run/{run['id']} {plain(run['pipeline_id'])} {coloured(run['status'])}{took}{because}"
