"""`piply export`."""

import click

from piply.cli.output import data_option, note, print_data
from piply.cli.target import Target, with_target
from piply.manifest.writer import as_yaml
from piply.operations import export as operations
from piply.plan.redact import HIDDEN, hidden_places


@click.command()
@click.option("--reveal", is_flag=True, help="Print credentials that were written into manifests.")
@data_option
@with_target()
def export(target: Target, reveal: bool, output: str | None) -> None:
    """Print every resource as a manifest. The output applies as unchanged."""
    target.preview_config()
    manifests = target.call(operations.reveal if reveal else operations.export)
    if output != "json" or not print_data(manifests, output):
        click.echo("".join(map(as_yaml, manifests)), nl=False, color=True)
    if not manifests:
        note("Nothing is applied yet.")
    elif not reveal and any(hidden_places(manifests)):
        note(f"Credentials are replaced with {HIDDEN}. To replace your manifests with these, use --reveal.")
