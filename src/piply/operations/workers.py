"""Workers and their queues."""

from collections import Counter

from typing_extensions import TypedDict

from piply.errors import PiplyError, StateError
from piply.operations.project import Project
from piply.operations.times import iso
from piply.runner.ownership import controller_pid
from piply.runner.remote import address
from piply.store import roster, task_runs
from piply.store.roster import Place, Roster, State


class WorkerSummary(TypedDict):
    id: str
    name: str
    queue: str
    state: State
    """Only a `ready` one gets tasks. An `incompatible` one runs another version of piply."""
    slots: int
    running: int
    host: str
    version: str
    started_at: str


class QueueSummary(TypedDict):
    name: str
    workers: int
    """Those that are ready, as for `slots`."""
    slots: int
    running: int
    waiting: int


def search(project: Project) -> list[WorkerSummary]:
    """The workers that hold a lease on the broker."""
    found = current(project)
    if found.problem:
        raise StateError(found.problem)
    return summaries(project, found)


def queues(project: Project) -> list[QueueSummary]:
    """The queues that have workers or tasks."""
    return queue_summaries(project, current(project))


def current(project: Project) -> Roster:
    """As the controller has it or, without one, as the broker has it now."""
    if controller_pid(project.folder):
        return roster.recorded(project.db)
    if not address.configured(project.folder):
        return Roster()
    try:
        url = address.required(project.folder)
        from piply.runner.remote.broker import Broker

        return Broker(url).glance()
    except PiplyError as error:
        return Roster(problem=str(error))


def summaries(project: Project, found: Roster) -> list[WorkerSummary]:
    running = Counter(Place.parse(place).worker for place in task_runs.places_on_workers(project.db))
    return [
        {
            "id": worker.id,
            "name": worker.name,
            "queue": worker.queue,
            "state": worker.state,
            "slots": worker.slots,
            "running": running[worker.id],
            "host": worker.host,
            "version": worker.version,
            "started_at": iso(worker.started_at),
        }
        for worker in found.workers
    ]


def queue_summaries(project: Project, found: Roster) -> list[QueueSummary]:
    slots, tasks = found.slots(), Counter(task_runs.by_queue(project.db))
    ready = Counter(worker.queue for worker in found.workers if worker.state == "ready")
    return [
        {
            "name": name,
            "workers": ready[name],
            "slots": slots[name],
            "running": tasks[name, "running"],
            "waiting": tasks[name, "queued"],
        }
        for name in sorted({*slots, *(name for name, _ in tasks)})
    ]
