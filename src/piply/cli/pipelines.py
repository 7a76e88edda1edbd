"""`list`."""

import click

from piply.cli.output import output_option, print_list, relative, selector_option
from piply.cli.target import Target, with_target
from piply.operations import pipelines
from piply.operations.pipelines import PipelineSummary


@click.command("list")
@selector_option
@output_option
@with_target()
def list_(target: Target, selector: str | None, output: str | None) -> None:
    """List pipelines and deployments."""
    target.preview_config()
    print_pipelines(target.call(pipelines.search, selector), output)


def print_pipelines(found: list[PipelineSummary], output: str | None) -> None:
    print_list(
        found,
        output,
        name=lambda pipeline: f"pipeline/{pipeline['id']}",
        columns={
            "NAME": lambda pipeline: pipeline["id"],
            "TASKS": lambda pipeline: pipeline["task_count"],
            "SCHEDULE": lambda pipeline: (
                pipeline["schedule"] or ("sensors" if pipeline["sensor_count"] else None)
            ),
            "NEXT": _next,
            "LAST RUN": lambda pipeline: pipeline["last_run"] and pipeline["last_run"]["status"],
            "WHEN": lambda pipeline: pipeline["last_run"] and relative(pipeline["last_run"]["time"]),
        },
        wide={
            "TEMPLATE": lambda pipeline: pipeline["template"],
            "LABELS": lambda pipeline: ",".join(map("=".join, pipeline["labels"].items())),
            "TITLE": lambda pipeline: pipeline["title"],
        },
        empty="No pipelines found.",
    )


def _next(pipeline: PipelineSummary) -> str | None:
    if pipeline["held_by"]:
        return "paused" if pipeline["enabled"] else "disabled"
    return relative(pipeline["next_fire"])
