"""`run`, `retry` and `cancel`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import click

from piply.cli.debug import debugger_for
from piply.cli.follow import follow, verdict
from piply.cli.output import note, output_option, print_data
from piply.cli.target import Target, pipeline_argument, run_argument, selection_options, with_target
from piply.operations import launch, runs
from piply.operations.following import Family, StandIn
from piply.operations.interruptions import Interruptions
from piply.operations.runs import RunSummary

Command = Callable[..., Any]


def _pairs(_context: click.Context, _option: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    params: dict[str, str] = {}
    for pair in given:
        name, equals, value = pair.partition("=")
        if not (name and equals):
            raise click.BadParameter(f"write NAME=VALUE, not '{pair}'")
        if params.setdefault(name, value) != value:
            raise click.BadParameter(f"'{name}' is given twice")
    return params


def value_options(command: Command) -> Command:
    command = click.option(
        "-p",
        "--param",
        "params",
        multiple=True,
        metavar="NAME=VALUE",
        callback=_pairs,
        help="A parameter. Repeatable.",
    )(command)
    return click.option("--tenant", help="Sets {tenant} and {tenant_id}.")(command)


force_option = click.option("--force", is_flag=True, help="Run tasks even if they are up to date.")


wait_option = click.option(
    "--wait/--detach", default=True, help="Wait for the end (the default), or only queue."
)
_logs_option = click.option("--logs", is_flag=True, help="Print what tasks print, as they run.")


def waiting_options(command: Command) -> Command:
    return wait_option(_logs_option(output_option(command)))


mode_option = click.option(
    "--mode",
    type=click.Choice(["resume", "startover"], case_sensitive=False),
    default="resume",
    help="Keep the tasks that succeeded (the default), or run all again.",
)
latest_option = click.option("--latest", is_flag=True, help="Use the pipeline as it is now, not as it was.")


debug_option = click.option(
    "--debug",
    type=click.Choice(["now", "later"]),
    help="When a function raises: open pdb there now, or save it for `piply debug`.",
)


def see_through(
    target: Target,
    queue: Callable[[], RunSummary],
    *,
    wait: bool,
    output: str | None,
    logs: bool,
    between: Callable[[], None] | None = None,
) -> None:
    if wait:
        with Interruptions() as interruptions:
            follow(target, [queue()["id"]], interruptions, output, logs=logs, between=between)
    else:
        _print_run(queue(), output)


def _print_run(run: RunSummary, output: str | None) -> None:
    if not print_data(run, output):
        click.echo(f"run/{run['id']}" if output == "name" else verdict(run))


@click.command()
@pipeline_argument
@value_options
@selection_options
@force_option
@debug_option
@waiting_options
@with_target()
def run(
    target: Target,
    name: str,
    tenant: str | None,
    params: dict[str, str],
    debug: str | None,
    select: list[str],
    exclude: list[str],
    force: bool,
    **waiting: Any,
) -> None:
    """Run a pipeline now, with or without a controller. Ctrl-C cancels."""
    target.apply_config()
    with debugger_for(target, name, debug, wait=waiting["wait"]) as (wish, between):
        queue = partial(target.call, launch.run, name, params, tenant, wish, select, exclude, force)
        see_through(target, queue, between=between, **waiting)


@click.command()
@run_argument
@mode_option
@latest_option
@waiting_options
@with_target()
def retry(target: Target, **options: Any) -> None:
    """Try a finished run again, with the definition and values that it had."""
    retry_run(target, **options)


def retry_run(
    target: Target, run_id: str, mode: launch.Mode, latest: bool, task_id: str | None = None, **waiting: Any
) -> None:
    if latest:
        target.apply_config()

    def queue() -> RunSummary:
        queued = target.call(launch.retry, run_id, mode, task_id, latest)
        if queued["outdated"]:
            note("The pipeline has changed since. This try keeps the old definition; --latest takes the new.")
        return queued

    see_through(target, queue, **waiting)


@click.command()
@run_argument
@output_option
@with_target()
def cancel(target: Target, run_id: str, output: str | None) -> None:
    """Cancel a run, and wait until its tasks have stopped."""
    run_id = target.call(launch.cancel, run_id)["id"]
    family = Family(
        [run_id], lambda each, cursor: {**target.call(runs.progress, each, cursor), "followers": []}
    )
    *_, last = StandIn(None if target.server else target.project, reach="named").follow(family)
    _print_run(last["run"], output)
