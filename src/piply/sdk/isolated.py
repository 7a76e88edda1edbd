"""Runs and plans a pipeline object as `piply run` does: recorded, and with a process for each task."""

import shutil
from contextlib import closing
from functools import partial
from pathlib import Path

from piply.operations import drafts, plans
from piply.operations.project import Project
from piply.sdk.blueprint import IN_PYTHON, Blueprint
from piply.sdk.recorded import Records
from piply.sdk.report import Report, Step
from piply.sdk.request import Request, caller, make_folder
from piply.store import runs, task_runs
from piply.store.folder import StateFolder


def run(blueprint: Blueprint, request: Request, artifacts_dir: Path | None) -> Report:
    if artifacts_dir:
        make_folder(artifacts_dir)
    with closing(Project(blueprint.folder)) as project:
        resource, definition = blueprint.resources[-1], blueprint.definition
        inputs = request.inputs
        inputs["caller"] = (
            caller() if resource.file == IN_PYTHON else str(project.folder.locate(resource.file))
        )
        queue = partial(drafts.run, project, resource, definition, request.params, request.tenant, inputs)
        records = Records(project)
        report = records.report(records.see_through(queue), with_values=True)
    if artifacts_dir and report.artifacts_dir:
        report.artifacts_dir = shutil.copytree(report.artifacts_dir, artifacts_dir / report.run_id)
    return report


def plan(blueprint: Blueprint, request: Request) -> list[Step]:
    with closing(Project(blueprint.folder)) as project:
        subject = plans.Subject(blueprint.definition, None)
        return steps(plans.of(project, subject, request.params, request.tenant, request.inputs))


def steps(found: plans.Plan) -> list[Step]:
    return [
        Step(task["id"], task["action"], task["reasons"], task["command"], task["diff"])
        for task in found["tasks"]
    ]


def last_statuses(folder: StateFolder, name: str) -> dict[str, str]:
    with closing(Project(folder)) as project:
        newest = runs.newest(project.db, pipeline_ids=[name], limit=1)
        return {
            task.task_id: task.status for run in newest for task in task_runs.of_run(project.db, run.number)
        }
