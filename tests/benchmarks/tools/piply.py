"""piply, built from this working tree and installed as its peers are."""

import json
import re
from collections import Counter
from contextlib import closing, contextmanager

from piply.store import pipelines, runs, task_runs
from piply.store.database import Database
from piply.store.folder import FOLDER_NAME, StateFolder
from tests.benchmarks import processes, work
from tests.benchmarks.environments import REPOSITORY, Environment
from tests.benchmarks.tools.single_file import SingleFileTool

_THREADS = """
from piply import Pipeline, Task

def build(functions):
    return Pipeline("work", [Task(f"t{number}", func=each) for number, each in enumerate(functions)])

def run(pipeline, threads):
    return pipeline.run(threads=threads)
"""


def state(folder):
    return closing(Database(StateFolder(folder / FOLDER_NAME)))


class Piply(SingleFileTool):
    poll_seconds = 0
    threads_script = _THREADS

    def run(self, folder, name=work.NAME):
        seconds = self.command(folder, "run", name).seconds
        with state(folder) as db:
            run = runs.get(db, name)
            statuses = Counter(task.status for task in task_runs.of_run(db, run.number))
        return work.Ran({"command": seconds, "run": run.ended_at - run.started_at}, dict(statuses))

    def outputs(self, folder):
        with state(folder) as db:
            stored = task_runs.outputs(db, runs.get(db, work.NAME).number)
        return [json.loads(output.json) for output in stored.values()]

    def log(self, folder):
        with state(folder) as db:
            return db.folder.log(task_runs.attempt_key(runs.get(db, work.NAME).id, position=0, attempt=1))

    def validate(self, folder):
        """The time, and how many pipelines it says are valid."""
        done = self.command(folder, "validate")
        return done.seconds, int(re.search(r"[\d,]+", done.text)[0].replace(",", ""))

    def apply(self, folder):
        return self.command(folder, "apply").seconds

    def recorded_tasks(self, folder):
        with state(folder) as db:
            return sum(pipeline.task_count for pipeline in pipelines.current(db))

    def write_products(self, folder, products):
        call = {"type": "python", "path": "steps.py", "function": "make"}
        tasks = [call | {"kwargs": {"product": product}, "products": [product]} for product in products]
        self.write(folder, {work.NAME: work.pipeline(tasks)})

    def build(self, folder):
        """The time, and how many tasks it found up to date."""
        ran = self.run(folder)
        return ran.times["command"], ran.statuses.get("up_to_date", 0)

    @contextmanager
    def serve(self, folder):
        with processes.serve(self.argv("start"), folder, "/healthz") as client:
            token = (folder / FOLDER_NAME / "token").read_text().strip()
            client.headers["Authorization"] = f"Bearer {token}"
            yield client


PIPLY = Piply("piply", Environment("piply", "--reinstall-package", "piply", REPOSITORY))
