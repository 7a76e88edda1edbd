"""RunRail. Its command line only queues runs, so a run is timed from its own record of it."""

import sqlite3
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path

from tests.benchmarks import processes, work
from tests.benchmarks.checks import wait_for
from tests.benchmarks.environments import Environment


class RunRail:
    label = "RunRail"
    environment = Environment("runrail-0.8.2", "runrail==0.8.2")
    list_path = "/api/workflows"
    poll_seconds = 1

    def write(self, folder, pipelines):
        workflows = [_workflow(name, pipeline) for name, pipeline in pipelines.items()]
        work.write_yaml(folder / "workflows.yaml", {"workflows": workflows})

    def apply(self, folder):
        argv = [self.environment.program("runrail"), "apply", "workflows.yaml"]
        return processes.run(argv, folder, _env(folder)).seconds

    def recorded_tasks(self, folder):
        return _rows(folder, "SELECT count(*) FROM tasks")[0][0]

    @contextmanager
    def serve(self, folder):
        self.apply(folder)
        argv = [self.environment.program("runrail"), "serve"]
        with processes.serve(argv, folder, "/api/health", _env(folder)) as client:
            yield client

    def trigger(self, client, name):
        """Its routes take a number, not a name: this is for a lone workflow."""
        client.post("/api/workflows/1/run", json={}).raise_for_status()

    def run(self, folder):
        finished = "SELECT started_at, finished_at FROM workflow_runs WHERE finished_at NOT NULL"
        with self.serve(folder) as client:
            self.trigger(client, work.NAME)
            [times] = wait_for("the run to end", lambda: _rows(folder, finished), pause=0.2)
        started, ended = map(datetime.fromisoformat, times)
        statuses = _rows(folder, "SELECT status, count(*) FROM task_runs GROUP BY status")
        return work.Ran({"run": (ended - started).total_seconds()}, dict(statuses))

    def log(self, folder):
        return Path(_rows(folder, "SELECT stdout_log_path FROM task_runs")[0][0])


def _workflow(name, pipeline):
    tasks = [
        {"name": task_id, "task_type": "shell"} | {key: task[key] for key in task if key != "type"}
        for task_id, task in pipeline["tasks"].items()
    ]
    schedule = {"schedule_cron": pipeline["schedule"]["cron"]} if "schedule" in pipeline else {}
    return {"name": name, **schedule, "tasks": tasks}


def _env(folder):
    return {"RUNRAIL_HOME": str(folder / "home")}


def _rows(folder, sql):
    with closing(sqlite3.connect(folder / "home" / "runrail.db")) as db:
        return db.execute(sql).fetchall()


RUNRAIL = RunRail()
