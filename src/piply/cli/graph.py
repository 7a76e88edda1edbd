"""`graph`."""

import click

from piply.cli.target import Target, pipeline_argument, selection_options, with_target
from piply.operations import graphs
from piply.plan.drawing.formats import Format


@click.command()
@pipeline_argument
@click.option(
    "-o", "--output", type=click.Choice(["svg", "mermaid", "dot"]), default="mermaid", show_default=True
)
@selection_options
@click.option(
    "--fold/--unfold", default=None, help="One box for a mapped task's instances.  [default: past 60 tasks]"
)
@with_target()
def graph(
    target: Target,
    name: str,
    output: Format,
    select: list[str],
    exclude: list[str],
    fold: bool | None,
) -> None:
    """Draw a pipeline's tasks and their dependencies."""
    target.preview_config()
    click.echo(target.call(graphs.draw, name, output, select, exclude, fold)["text"], nl=False)
