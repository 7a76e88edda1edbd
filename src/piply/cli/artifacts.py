"""`artifacts`."""

import click
from rich.filesize import decimal

from piply.cli.output import output_option, plain, print_list
from piply.cli.target import Target, run_argument, with_target
from piply.operations.artifacts import search


@click.command()
@run_argument
@output_option
@with_target()
def artifacts(target: Target, run_id: str, output: str | None) -> None:
    """List the files that are kept with a run. `-o wide` says where each is."""
    print_list(
        target.call(search, run_id),
        output,
        name=lambda artifact: plain(artifact["path"]),
        columns={
            "PATH": lambda artifact: artifact["path"],
            "SIZE": lambda artifact: decimal(artifact["size"]),
        },
        wide={"FILE": lambda artifact: artifact["file"]},
        empty="The run has no artifacts.",
    )
