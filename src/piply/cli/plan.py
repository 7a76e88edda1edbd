"""`plan` and `report`."""

from collections import Counter
from collections.abc import Iterator

import click

from piply.cli.launch import force_option, value_options
from piply.cli.output import note, output_option, plain, print_data
from piply.cli.target import Target, pipeline_argument, selection_options, with_target
from piply.operations import plans, reports
from piply.operations.applying.snapshot import read_paths
from piply.operations.launch import choice
from piply.operations.plans import Plan, PlannedTask, Subject

_MOST_REASONS = 10
_ACTION_COLOURS = {"run": "cyan", "up_to_date": "green", "skip": "yellow"}
_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


@click.command()
@pipeline_argument
@value_options
@selection_options
@force_option
@output_option
@with_target()
def plan(
    target: Target,
    name: str,
    tenant: str | None,
    params: dict[str, str],
    select: list[str],
    exclude: list[str],
    force: bool,
    output: str | None,
) -> None:
    """Show what `run` would do with the same options, and why. Nothing runs."""
    if subject := _from_config(target, name):
        found = plans.of(target.project, subject, params, tenant, choice(select, exclude, force))
    else:
        found = target.call(plans.plan, name, params, tenant, select, exclude, force)
    if output == "name":
        click.echo("".join(f"{task['id']}\n" for task in found["tasks"] if task["action"] == "run"), nl=False)
    elif not print_data(found, output):
        _print(found, most_reasons=None if output == "wide" else _MOST_REASONS)


@click.command()
@pipeline_argument
@value_options
@click.option("-o", "--output", type=click.Choice(["md", "html"]), default="md", show_default=True)
@with_target()
def report(
    target: Target, name: str, tenant: str | None, params: dict[str, str], output: reports.Format
) -> None:
    """Print a pipeline's graph, status and source as one document."""
    if subject := _from_config(target, name):
        found = reports.of(target.project, subject, output, params, tenant)
    else:
        found = target.call(reports.report, name, output, params, tenant)
    click.echo(found["text"], nl=False)


def _from_config(target: Target, name: str) -> Subject | None:
    """`run` applies the single-file workspace first, so its edits count here too."""
    if target.server or not target.config:
        return None
    snapshot = read_paths(target.project.folder, [target.config], single_file=True)
    return plans.proposed(target.project, snapshot, name)


def _print(found: Plan, most_reasons: int | None) -> None:
    diffs = {""}
    for task in found["tasks"]:
        click.echo("\n".join(_lines(task, most_reasons)))
        if task["diff"] not in diffs:  # a thousand instances share their source
            diffs.add(task["diff"])
            for line in task["diff"].expandtabs(4).splitlines():
                click.secho(f"{'':14}{plain(line or ' ')}", fg=_DIFF_COLOURS.get(line[:1]))
    for run_id, names in found["borrowed"].items():
        note(f"Run {run_id} lends: {plain(', '.join(names))}")
    counts = Counter(task["action"] for task in found["tasks"])
    note(f"{counts['run']} to run, {counts['up_to_date']} up to date, {counts['skip']} to skip")


def _lines(task: PlannedTask, most_reasons: int | None) -> Iterator[str]:
    yield click.style(f"{task['action']:12}", fg=_ACTION_COLOURS[task["action"]]) + plain(task["id"])
    for number, line in enumerate(task["command"].splitlines()):
        yield click.style(f"{'':12}{' ' if number else '$'} {plain(line or ' ')}", dim=True)
    shown = task["reasons"][:most_reasons]
    yield from (f"{'':12}- {plain(reason)}" for reason in shown)
    if hidden := len(task["reasons"]) - len(shown):
        yield f"{'':12}- and {hidden:,} more (-o wide shows all)"
