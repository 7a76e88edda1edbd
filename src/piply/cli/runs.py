"""`runs`."""

import click

from piply.cli.output import output_option, print_list, relative, selector_option, span
from piply.cli.target import Target, with_target
from piply.operations.runs import RunSummary, Status, search
from piply.store.runs import STATUSES

_REASON_WIDTH = 70


@click.command()
@click.argument("name", required=False)
@click.option("--pipeline", metavar="NAME", help="Only this pipeline's runs; the same as giving NAME.")
@click.option("--status", type=click.Choice(STATUSES), help="Only runs in this status.")
@click.option("--tenant", help="Only this tenant's runs.")
@click.option("--limit", type=click.IntRange(min=1), default=50, show_default=True, help="How many at most.")
@selector_option
@output_option
@with_target()
def runs(
    target: Target,
    name: str | None,
    pipeline: str | None,
    status: Status | None,
    tenant: str | None,
    limit: int,
    selector: str | None,
    output: str | None,
) -> None:
    """List runs, newest first."""
    name = (name or pipeline or "").removeprefix("pipeline/") or None
    print_runs(target.call(search, name, status, tenant, selector, limit=limit), output)


def print_runs(found: list[RunSummary], output: str | None) -> None:
    print_list(
        found,
        output,
        name=lambda run: f"run/{run['id']}",
        columns={
            "ID": lambda run: run["id"],
            "PIPELINE": lambda run: run["pipeline_id"],
            "STATUS": lambda run: run["status"],
            "TRIGGER": lambda run: run["trigger"],
            "STARTED": lambda run: relative(run["started_at"]),
            "TOOK": lambda run: span(run["duration_s"]),
            "REASON": lambda run: run["reason"] if output == "wide" else _shortened(run["reason"] or ""),
        },
        wide={
            "TENANT": lambda run: run["tenant_id"],
            "SLOT": lambda run: run["scheduled_for"],
            "REVISION": lambda run: run["revision"],
            "COMMIT": lambda run: run["commit"] and run["commit"][:10],
        },
        empty="No runs found.",
    )


def _shortened(text: str) -> str:
    return text if len(text) <= _REASON_WIDTH else f"{text[: _REASON_WIDTH - 1]}…"
