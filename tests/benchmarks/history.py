"""A year of finished runs, written straight into the state."""

import random
import time

from piply.runner.submit import submit
from piply.store import pipelines, runs, task_runs
from piply.supervisor.protocol import Output
from tests.benchmarks.tools.piply import state

YEAR = 365 * 86_400


def generate(folder, run_count):
    """Add runs of the applied pipelines, whose tasks are t0, t1 and so on. One run in fifty fails."""
    chance, first = random.Random(0), time.time() - YEAR
    with state(folder) as db, db.transaction():
        applied = pipelines.current(db)
        for number in range(run_count):
            now = first + number * YEAR / run_count
            pipeline, tenant = applied[number % len(applied)], f"tenant{chance.randrange(10)}"
            run = submit(db, pipeline, now, "schedule", scheduled_for=now, tenant_id=tenant)
            _play(db, run, pipeline.task_count, now, "failed" if chance.random() < 0.02 else "success")


def _play(db, run, task_count, now, status):
    reason = "exit code 1" if status == "failed" else None
    tasks = [_succeeded(position, now + position) for position in range(task_count)]
    tasks[-1].status, tasks[-1].reason, tasks[-1].exit_code = status, reason, int(status == "failed")
    run = runs.start(db, run, "benchmark", now)
    task_runs.save(db, run.number, tasks)
    task_runs.save_outputs(db, run.number, {task.task_id: Output('"done"') for task in tasks})
    runs.end(db, run, now + task_count, status, reason)


def _succeeded(position, now):
    task = task_runs.TaskRun(position, f"t{position}", priority=0, pool=None)
    task.status, task.exit_code, task.attempt = "success", 0, 1
    task.serial = task.change = position + 1
    task.ready_at, task.started_at, task.ended_at = now, now, now + 1
    return task
