"""`artifacts`."""

import click
from rich.filesize import decimal

from piply.cli.output import output_option, plain, print_list
from piply.cli.target import Target, with_target
from piply.operations.artifacts import search


@click.command()
@click.argument("run")
@output_option
@with_target()
def artifacts(target: Target, run: str, output: str | None) -> None:
    """List the files that are kept with a run. `-o wide` says where each is."""
    print_list(
        target.call(search, run),
        output,
        name=lambda artifact: plain(artifact["path"]),
        columns={
            "PATH": lambda artifact: artifact["path"],
            "SIZE": lambda artifact: decimal(artifact["size"]),
        },
        wide={"FILE": lambda artifact: artifact["file"]},
        empty="The run has no artifacts.",
    )
