"""Where each operation is served. The HTTP API and `--server` are both made from this table.

A path's `{names}` are the operation's arguments. The others go in the query of a GET, and in the
JSON body of a POST, unless `raw_body` names the one argument that is the body.
"""

from typing import Literal, NamedTuple


class Route(NamedTuple):
    method: Literal["GET", "POST"]
    path: str
    operation: str
    """`module.function`, under `piply.operations`."""
    raw_body: str | None = None

    def path_names(self) -> list[str]:
        return [part.strip("{}").removesuffix(":path") for part in self.path.split("/") if "{" in part]

    def place_of(self, argument: str) -> Literal["path", "query", "body", "raw"]:
        if argument in self.path_names():
            return "path"
        if argument == self.raw_body:
            return "raw"
        return "body" if self.method == "POST" and not self.raw_body else "query"


ROUTES = [
    Route("GET", "/api/status", "status.show"),
    Route("GET", "/api/sources", "sources.search"),
    Route("GET", "/api/pipelines", "pipelines.search"),
    Route("GET", "/api/pipelines/{pipeline_id}", "pipelines.show"),
    Route("GET", "/api/pipelines/{pipeline_id}/tasks", "pipelines.tasks"),
    Route("GET", "/api/pipelines/{pipeline_id}/graph", "graphs.draw"),
    # They change nothing, but they read source files, secrets and users' databases.
    Route("POST", "/api/pipelines/{pipeline_id}/plan", "plans.plan"),
    Route("POST", "/api/pipelines/{pipeline_id}/report", "reports.report"),
    Route("POST", "/api/pipelines/{pipeline_id}/run", "launch.run"),
    Route("POST", "/api/pipelines/{pipeline_id}/tasks/{task_id:path}/run", "launch.run_task"),
    Route("POST", "/api/apply", "apply.apply", raw_body="manifests"),
    Route("POST", "/api/diff", "diff.diff", raw_body="manifests"),
    Route("POST", "/api/delete", "revisions.delete"),
    Route("POST", "/api/rollback", "revisions.rollback"),
    Route("GET", "/api/revisions", "revisions.history"),
    Route("GET", "/api/revisions/{number}", "revisions.show"),
    Route("GET", "/api/export", "export.export"),
    Route("POST", "/api/pipelines/{pipeline_id}/pause", "pauses.pause"),
    Route("POST", "/api/pipelines/{pipeline_id}/resume", "pauses.resume"),
    Route("GET", "/api/pipelines/{pipeline_id}/upcoming", "schedules.upcoming"),
    Route("GET", "/api/pipelines/{pipeline_id}/missed", "schedules.missed"),
    Route("POST", "/api/pipelines/{pipeline_id}/backfill", "schedules.backfill"),
    Route("GET", "/api/pipelines/{pipeline_id}/matrix", "trends.matrix"),
    Route("GET", "/api/logs", "log_search.search"),
    Route("GET", "/api/settings", "settings.show"),
    Route("GET", "/api/pipelines/{pipeline_id}/variables", "resources.variables"),
    Route("GET", "/api/resources", "resources.search"),
    Route("GET", "/api/describe", "describing.describe"),
    Route("GET", "/api/events", "events.search"),
    Route("POST", "/api/cleanup", "cleanup.cleanup"),
    Route("GET", "/api/sensors", "sensors.search"),
    Route("GET", "/api/workers", "workers.search"),
    Route("GET", "/api/queues", "workers.queues"),
    Route("GET", "/api/runs", "runs.search"),
    Route("GET", "/api/runs/{run_id}", "runs.show"),
    Route("GET", "/api/runs/{run_id}/progress", "runs.progress"),
    Route("GET", "/api/runs/{run_id}/logs", "logs.read"),
    Route("GET", "/api/runs/{run_id}/changes", "changes.since_last_good"),
    Route("GET", "/api/runs/{run_id}/artifacts", "artifacts.search"),
    Route("GET", "/api/runs/{run_id}/tasks/{task_id:path}/output", "runs.output"),
    Route("POST", "/api/runs/{run_id}/cancel", "launch.cancel"),
    Route("POST", "/api/runs/{run_id}/retry", "launch.retry"),
]
