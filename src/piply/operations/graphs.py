"""Drawing a pipeline."""

from typing_extensions import TypedDict

from piply.operations.project import Project
from piply.plan import graph, selection
from piply.plan.drawing import figure, formats
from piply.plan.drawing.formats import Format
from piply.plan.graph import Node
from piply.store import pipelines


class Drawing(TypedDict):
    format: Format
    text: str


def draw(
    project: Project,
    pipeline_id: str,
    format: Format = "svg",
    select: list[str] | None = None,
    exclude: list[str] | None = None,
    fold: bool | None = None,
) -> Drawing:
    """A pipeline's graph as SVG, Mermaid or DOT.

    `fold` draws one box for all instances of a mapped task. By default it does so past 60 tasks.
    """
    nodes = nodes_of(project, pipeline_id)
    chosen = selection.select(nodes, select or (), exclude or ())
    return {"format": format, "text": formats.render(figure.of(nodes, chosen, fold=fold), format)}


def nodes_of(project: Project, pipeline_id: str, *, pruned_too: bool = False) -> list[Node]:
    pipeline = pipelines.get(project.db, pipeline_id, pruned_too=pruned_too)
    return graph.expand(pipelines.definition(project.db, pipeline.definition))
