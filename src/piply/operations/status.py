"""Whether all is well."""

from typing_extensions import TypedDict

from piply import __version__
from piply.operations import sources, troubles, workers
from piply.operations.project import Project
from piply.operations.runs import RunSummary, summary
from piply.operations.times import iso
from piply.runner import limits
from piply.runner.ownership import controller_pid, silent_controller
from piply.store import pipelines, revisions, runs, settings, slots

_LISTED = 20


class ControllerStatus(TypedDict):
    running: bool
    responsive: bool
    """Its heartbeat is recent."""
    pid: int | None
    url: str | None
    started_at: str | None
    heartbeat_at: str | None
    stopping: str | None


class TroubleSummary(TypedDict):
    subject: str
    reason: str
    message: str
    since: str


class LimitUse(TypedDict):
    kind: str
    name: str
    size: int
    used: int


class NextFire(TypedDict):
    pipeline_id: str
    time: str


class Status(TypedDict):
    version: str
    state: str
    healthy: bool
    """A controller is up and responsive, and nothing is in trouble. Failed runs don't count."""
    controller: ControllerStatus
    revision: int
    sources: list[sources.SourceStatus]
    troubles: list[TroubleSummary]
    pipelines: int
    paused: int
    running: int
    queued: int
    failing: int
    """How many pipelines' last finished run failed."""
    failures: list[RunSummary]
    limits: list[LimitUse]
    workers: list[workers.WorkerSummary]
    queues: list[workers.QueueSummary]
    upcoming: list[NextFire]


def show(project: Project) -> Status:
    """The controller, the sources, what is wrong, and what is running."""
    db, now = project.db, project.clock()
    roster = workers.current(project)
    with db.snapshot():
        current = pipelines.current(db)
        failures = runs.last_failures(db)
        wrong = troubles.current(project)
        health = controller(project)
        used = limits.in_use(db)
        free = {pipeline.name for pipeline in current if not pipeline.hold(now)}
        upcoming = sorted((slot, name) for name, slot in slots.next_slots(db).items() if name in free)
        return {
            "version": __version__,
            "state": str(project.folder.path),
            "healthy": health["responsive"] and not wrong,
            "controller": health,
            "revision": latest.number if (latest := revisions.latest(db)) else 0,
            "sources": sources.search(project),
            "troubles": [
                {"subject": subject, "reason": reason, "message": message, "since": iso(since)}
                for subject, reason, message, since in wrong
            ],
            "pipelines": len(current),
            "paused": sum(pipeline.paused(now) for pipeline in current),
            "running": runs.count_active(db, "running"),
            "queued": runs.count_active(db, "queued"),
            "failing": len(failures),
            "failures": [summary(project, run) for run in failures[:_LISTED]],
            "limits": [
                {"kind": limit[0], "name": limit[1], "size": size, "used": used[limit]}
                for limit, size in limits.sizes(db).items()
            ],
            "workers": workers.summaries(project, roster),
            "queues": workers.queue_summaries(project, roster),
            "upcoming": [{"pipeline_id": name, "time": iso(slot)} for slot, name in upcoming[:_LISTED]],
        }


def controller(project: Project) -> ControllerStatus:
    pid = controller_pid(project.folder)
    beat = settings.get(project.db, settings.HEARTBEAT)
    own = beat if pid and beat.get("pid") == pid else {}
    return {
        "running": pid is not None,
        "responsive": bool(own) and not silent_controller(project.db, project.clock()),
        "pid": pid,
        "url": own.get("url"),
        "started_at": iso(own.get("started_at")),
        "heartbeat_at": iso(beat.get("time")),
        "stopping": settings.get(project.db, settings.STOP).get("manner") if own else None,
    }
