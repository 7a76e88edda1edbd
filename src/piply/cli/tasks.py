"""`tasks list`, `tasks run` and `tasks retry`."""

from typing import Any

import click

from piply.cli.launch import (
    latest_option,
    mode_option,
    retry_run,
    see_through,
    value_options,
    waiting_options,
)
from piply.cli.output import output_option, print_list
from piply.cli.target import Target, pipeline_argument, run_argument, with_target
from piply.errors import some_of
from piply.operations import launch, pipelines


@click.group()
def tasks() -> None:
    """List, run or retry a pipeline's tasks."""


@tasks.command("list")
@pipeline_argument
@output_option
@with_target()
def list_(target: Target, name: str, output: str | None) -> None:
    """List a pipeline's tasks after expansion, in start order."""
    target.preview_config()
    print_list(
        target.call(pipelines.tasks, name),
        output,
        name=lambda task: task["id"],
        columns={
            "TASK": lambda task: task["id"],
            "TYPE": lambda task: task["type"] if task["enabled"] else f"{task['type']} (disabled)",
            "PRIORITY": lambda task: task["priority"],
            "DEPENDS ON": lambda task: some_of(task["depends_on"], 4),
        },
        wide={"POOL": lambda task: task["pool"], "TITLE": lambda task: task["title"]},
        empty="It has no tasks after expansion.",
    )


@tasks.command()
@pipeline_argument
@click.argument("task")
@value_options
@waiting_options
@with_target()
def run(
    target: Target, name: str, task: str, tenant: str | None, params: dict[str, str], **waiting: Any
) -> None:
    """Run a task and what it depends on. Nothing downstream is triggered."""
    target.apply_config()
    see_through(target, lambda: target.call(launch.run_task, name, task, params, tenant), **waiting)


@tasks.command()
@run_argument
@click.argument("task_id", metavar="TASK")
@mode_option
@latest_option
@waiting_options
@with_target()
def retry(target: Target, **options: Any) -> None:
    """Run a task of a finished run again, with its dependents and whatever else did not succeed."""
    retry_run(target, **options)
