"""`graph`."""

import click

from piply.cli.target import Target, pipeline_argument, with_target
from piply.operations import graphs
from piply.plan.drawing.formats import Format


@click.command()
@pipeline_argument
@click.option(
    "-o", "--output", type=click.Choice(["svg", "mermaid", "dot"]), default="mermaid", show_default=True
)
@click.option("--select", multiple=True, metavar="TASKS", help="Only these: load, *load, load*, tag:NAME.")
@click.option("--exclude", multiple=True, metavar="TASKS", help="Leave these out.")
@click.option(
    "--fold/--unfold", default=None, help="One box for a mapped task's instances.  [default: past 60 tasks]"
)
@with_target()
def graph(
    target: Target,
    name: str,
    output: Format,
    select: tuple[str, ...],
    exclude: tuple[str, ...],
    fold: bool | None,
) -> None:
    """Draw a pipeline's tasks and their dependencies."""
    target.preview_config()
    click.echo(target.call(graphs.draw, name, output, list(select), list(exclude), fold)["text"], nl=False)
