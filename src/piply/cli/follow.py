"""Waiting for runs at the command line: progress on standard error, the verdict on standard output."""

import sys
from collections.abc import Callable, Sequence
from contextlib import closing

import click

from piply.cli.lines import Lines
from piply.cli.output import coloured, note, plain, print_data, span
from piply.cli.target import Target
from piply.operations import launch, runs
from piply.operations.following import Family, StandIn
from piply.operations.interruptions import Interruptions
from piply.operations.runs import RunSummary
from piply.runner.ownership import controller_pid


def follow(
    target: Target,
    run_ids: Sequence[str],
    interruptions: Interruptions,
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
    with closing(_display(target, logs, moving=not between)) as display:
        for news in interruptions.heed(
            family, stand_in.follow(family), lambda each: target.call(launch.cancel, each)
        ):
            display.show(news)
            if between:
                between()
    _print_verdict(target, family, run_ids, output)
    if family.failures():
        raise SystemExit(1)


def _display(target: Target, logs: bool, *, moving: bool) -> Lines:
    if not (moving and sys.stderr.isatty()):
        return Lines(target, logs=logs)
    from piply.cli.live import Live

    return Live(target, logs=logs)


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
