"""All that is wrong now: what reconcilers have recorded, and environments that fail to build."""

from piply.operations.project import Project
from piply.store import events, pipelines
from piply.store.events import Trouble


def current(project: Project) -> list[Trouble]:
    from piply.tasks import environments

    db = project.db
    # Builds happen wherever a task starts, with or without a controller, so their record is on disk.
    concerned = (pipelines.find(db, problem.pipeline) for problem in environments.problems(project.folder))
    definitions = {
        pipeline.name: pipelines.definition(db, pipeline.definition)
        for pipeline in concerned
        if pipeline and pipeline.pruned_at is None
    }
    return events.troubles(db) + [
        Trouble(f"pipeline/{pipeline}", "BuildFailed", f"task {task}: {message}", since)
        for pipeline, task, message, since in environments.problems(project.folder, definitions)
    ]
