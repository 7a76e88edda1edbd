"""`upcoming`, `missed` and `backfill`."""

from collections import Counter
from contextlib import nullcontext

import click

from piply.cli.follow import follow
from piply.cli.launch import value_options, wait_option
from piply.cli.output import note, output_option, print_data, print_list
from piply.cli.target import Target, pipeline_argument, with_target
from piply.operations import schedules
from piply.operations.interruptions import Interruptions
from piply.operations.schedules import BackfillSlot


@click.command()
@pipeline_argument
@click.option("--from", "start", metavar="TIME", help="List the slots after this.  [default: now]")
@click.option("--count", type=click.IntRange(min=1), default=5, show_default=True)
@output_option
@with_target()
def upcoming(target: Target, name: str, start: str | None, count: int, output: str | None) -> None:
    """Print the next slots of a pipeline's schedule, in its time zone."""
    target.preview_config()
    slots = target.call(schedules.upcoming, name, start, count)
    if not print_data(slots, output):
        click.echo("\n".join(slots))


@click.command()
@pipeline_argument
@click.option("--limit", type=click.IntRange(min=1), default=50, show_default=True)
@output_option
@with_target()
def missed(target: Target, name: str, limit: int, output: str | None) -> None:
    """List the slots that did not run and why, newest first."""
    print_list(
        target.call(schedules.missed, name, limit),
        output,
        name=lambda slots: slots["first"],
        columns={
            "FIRST": lambda slots: slots["first"],
            "LAST": lambda slots: slots["last"],
            "SLOTS": lambda slots: slots["count"],
            "REASON": lambda slots: slots["reason"],
        },
        empty="No slot was missed.",
    )


@click.command()
@pipeline_argument
@click.option("--from", "start", metavar="DATE", required=True, help="The first day or time.")
@click.option("--to", "end", metavar="DATE", required=True, help="The last day or time, included.")
@value_options
@click.option("--rerun", is_flag=True, help="Also run slots that succeeded or are active.")
@click.option("--dry-run", is_flag=True, help="List the slots, and queue nothing.")
@wait_option
@output_option
@with_target()
def backfill(
    target: Target,
    name: str,
    start: str,
    end: str,
    tenant: str | None,
    params: dict[str, str],
    rerun: bool,
    dry_run: bool,
    wait: bool,
    output: str | None,
) -> None:
    """Run a pipeline for each past slot of a period; for each day, if it has no schedule."""
    if dry_run:
        target.preview_config()
    else:
        target.apply_config()
    with Interruptions() if wait and not dry_run else nullcontext() as interruptions:
        slots = target.call(schedules.backfill, name, start, end, params, tenant, rerun, dry_run)
        queued = [slot["run_id"] for slot in slots if slot["run_id"] and not slot["skipped"]]
        if slots:
            note(_summary(slots, dry_run))
        if queued and interruptions:
            follow(target, queued, interruptions, output)
            return
    print_list(
        slots,
        output,
        name=lambda slot: f"run/{slot['run_id']}" if slot["run_id"] else slot["scheduled_for"],
        columns={
            "SLOT": lambda slot: slot["scheduled_for"],
            "RUN": lambda slot: slot["run_id"],
            "ACTION": lambda slot: f"skip: {slot['skipped']}" if slot["skipped"] else "run",
        },
        empty="The schedule has no past slot in that period.",
    )


def _summary(slots: list[BackfillSlot], dry_run: bool) -> str:
    counts = Counter(bool(slot["skipped"]) for slot in slots)
    skipped = f" {counts[True]:,} succeeded or are active; --rerun runs those too." if counts[True] else ""
    return f"{'Would queue' if dry_run else 'Queued'} {counts[False]:,} of {len(slots):,} slots.{skipped}"
