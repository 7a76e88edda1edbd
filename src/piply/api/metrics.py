"""Prometheus metrics, read from the state at each scrape so that they hold across restarts."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from piply.controller.reconciler import Loop
from piply.operations import workers
from piply.operations.project import Project
from piply.store import events, figures, pipelines, settings
from piply.store.database import Database

_RUN_STATUSES = ("queued", "running", "success", "failed", "cancelled", "interrupted")


class _Scrape:
    def __init__(self, project: Project, loops: Sequence[Loop]) -> None:
        self._project = project
        self._loops = loops

    def collect(self) -> list[Metric]:
        db, now = self._project.db, self._project.clock()
        with db.snapshot():
            return [
                *_runs(db),
                *_queue(db, now),
                *_conditions(db, now),
                *_workers(self._project),
                *_reconciles(self._loops),
            ]


def exposition(project: Project, loops: Sequence[Loop]) -> bytes:
    registry = CollectorRegistry()
    registry.register(_Scrape(project, loops))
    return generate_latest(registry)


def _gauge(name: str, meaning: str, labels: str, rows: Iterable[Sequence[Any]]) -> Metric:
    """A row is its labels' values, then the number."""
    family = GaugeMetricFamily(f"piply_{name}", meaning, labels=labels.split())
    for *values, number in rows:
        if number is not None:
            family.add_metric(values, number)
    return family


def _runs(db: Database) -> Iterator[Metric]:
    counts = dict.fromkeys(_RUN_STATUSES, 0) | figures.runs_by_status(db)
    yield _gauge("runs", "Runs in the history.", "status", counts.items())
    latest = figures.latest(db)
    for name, meaning in {
        "last_run_success": "1 if the last finished run succeeded.",
        "last_run_duration_seconds": "How long the last finished run took.",
        "last_success_timestamp_seconds": "When the last successful run ended.",
        "schedule_lateness_seconds": "How long after its slot the last scheduled run started.",
    }.items():
        yield _gauge(name, meaning, "pipeline", ((row.pipeline, getattr(row, name)) for row in latest))


def _queue(db: Database, now: float) -> Iterator[Metric]:
    yield _gauge("active_runs", "Queued and running runs.", "pipeline status", figures.active_runs(db))
    waited = max(0, now - (figures.longest_queued_since(db) or now))
    yield _gauge("queue_age_seconds", "How long the oldest queued run has waited.", "", [[waited]])
    tasks = figures.active_tasks(db)
    totals = Counter(dict.fromkeys(("pending", "queued", "running"), 0))
    for status, _, count in tasks:
        totals[status] += count
    yield _gauge("tasks", "Unfinished tasks of running runs.", "status", totals.items())
    pools = settings.get(db, settings.WORKSPACE).get("pools", {})
    running = {pool: count for status, pool, count in tasks if status == "running"}
    yield _gauge("pool_slots", "The size of a pool.", "pool", pools.items())
    yield _gauge(
        "pool_slots_used", "Tasks running in a pool.", "pool", ((p, running.get(p, 0)) for p in pools)
    )


def _conditions(db: Database, now: float) -> Iterator[Metric]:
    current, troubles = pipelines.current(db), events.troubles(db)
    yield _gauge("pipeline_paused", "1 while paused.", "pipeline", ((p.name, p.paused(now)) for p in current))
    sensing = {pipeline.name: pipeline.sensor_count for pipeline in current if pipeline.sensor_count}
    failing = Counter(t.subject.split("/")[1] for t in troubles if t.subject.startswith("sensor/"))
    yield _gauge("sensors", "Declared sensors.", "pipeline", sensing.items())
    yield _gauge(
        "sensors_failing", "Sensors that cannot poll.", "pipeline", ((p, failing[p]) for p in sensing)
    )
    yield _gauge("trouble", "1 for all that is wrong now.", "subject reason", ((*t[:2], 1) for t in troubles))


def _workers(project: Project) -> Iterator[Metric]:
    roster = workers.current(project)
    states = Counter((worker.queue, worker.state) for worker in roster.workers)
    yield _gauge("workers", "Workers with a lease.", "queue state", ((*key, n) for key, n in states.items()))
    queues = workers.queue_summaries(project, roster)
    slots = ((queue["name"], queue["slots"]) for queue in queues)
    yield _gauge("worker_slots", "Slots of a queue's ready workers.", "queue", slots)
    running = ((queue["name"], queue["running"]) for queue in queues)
    yield _gauge("worker_slots_used", "Tasks running on a queue's workers.", "queue", running)
    waiting = ((queue["name"], queue["waiting"]) for queue in queues)
    yield _gauge("worker_tasks_waiting", "Ready tasks that wait for a queue's slot.", "queue", waiting)


def _reconciles(loops: Sequence[Loop]) -> Iterator[Metric]:
    passes = CounterMetricFamily("piply_reconciles", "Passes of a reconciler.", labels=["reconciler"])
    failures = CounterMetricFamily("piply_reconcile_failures", "Passes that failed.", labels=["reconciler"])
    for loop in loops:
        passes.add_metric([loop.name], loop.passes)
        failures.add_metric([loop.name], loop.failures)
    yield from (passes, failures)
