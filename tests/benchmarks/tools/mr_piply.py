"""mr-piply, in the two versions of which the faster counts."""

import json
import re
import sqlite3
from contextlib import closing

from tests.benchmarks import processes, work
from tests.benchmarks.environments import Environment
from tests.benchmarks.tools.single_file import SingleFileTool

_DATABASE = ".piply/piply.db"


class MrPiply(SingleFileTool):
    poll_seconds = 10

    def __init__(self, version):
        super().__init__(f"mr-piply {version}", Environment(f"mr-piply-{version}", f"mr-piply=={version}"))

    def run(self, folder):
        seconds = self.command(folder, "run", work.NAME).seconds
        statuses = _rows(
            folder,
            """SELECT status, count(*) FROM task_runs
               WHERE run_id = (SELECT id FROM runs ORDER BY created_at DESC LIMIT 1) GROUP BY status""",
        )
        return work.Ran({"command": seconds}, dict(statuses))

    def outputs(self, folder):
        return [json.loads(text) for (text,) in _rows(folder, "SELECT json_value FROM task_outputs")]

    def validate(self, folder):
        done = self.command(folder, "validate")
        return done.seconds, int(re.search(r"Pipelines: (\d+)", done.text)[1])

    def serve(self, folder):
        # The default place, but named: 0.3.4 otherwise answers every request with its setup page.
        env = {"PIPLY_DATABASE": str(folder / _DATABASE)}
        return processes.serve(self.argv("start"), folder, "/api/runs", env)


def _rows(folder, sql):
    with closing(sqlite3.connect(folder / _DATABASE)) as db:
        return db.execute(sql).fetchall()


MR_PIPLY = (MrPiply("0.1.8"), MrPiply("0.3.4"))
