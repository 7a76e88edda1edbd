"""Why a run or a task is waiting. Worked out when asked, so that it is never out of date."""

from functools import cached_property

from piply.errors import some_of
from piply.operations.project import Project
from piply.operations.times import iso
from piply.plan.definition import Definition
from piply.plan.graph import Node
from piply.runner import limits
from piply.runner.ownership import is_attended, silent_controller
from piply.store import pipelines, roster, runs, task_runs
from piply.store.roster import Roster
from piply.store.runs import Run
from piply.store.task_runs import TaskRun


def hold_on(project: Project, run: Run) -> str | None:
    """The pause that keeps a queued run from starting."""
    if run.status != "queued" or run.by_person:
        return None
    return pipelines.get(project.db, run.pipeline_id, pruned_too=True).hold(project.clock())


def run_reason(project: Project, run: Run) -> str | None:
    if run.ended_at is not None:
        return run.reason
    if hold := hold_on(project, run):
        return f"waiting while {hold}"
    if not is_attended(project.folder, run):
        return "waiting for a controller: run `piply start`"
    pid = silent_controller(project.db, project.clock())
    if pid and (run.owner is None or run.owner.startswith(f"{pid}-")):
        return f"waiting for the controller (pid {pid}), which does not respond"
    if run.status == "running":
        return f"stopping: {run.cancel_reason}" if run.cancel_reason else _unserved_queue(project, run)
    if run.not_before and run.not_before > project.clock():
        return f"waiting out the retry delay, until {iso(round(run.not_before))}"
    limit = pipelines.get(project.db, run.pipeline_id, pruned_too=True).max_concurrent_runs
    if runs.count_active(project.db, "running", run.pipeline_id) >= limit:
        return f"waiting for another run to end (max_concurrent_runs is {limit})"
    return "about to start"


def _unserved_queue(project: Project, run: Run) -> str | None:
    queues = task_runs.queues_awaited(project.db, run.number)
    return next(filter(None, (_lack_of_workers(roster.recorded(project.db), name) for name in queues)), None)


def _lack_of_workers(heard: Roster, queue: str) -> str | None:
    if heard.problem:
        return f"waiting for the queue '{queue}': {heard.problem}"
    if not heard.epoch or heard.slots()[queue]:
        return None
    states = sorted({worker.state for worker in heard.workers if worker.queue == queue})
    others = f" (those that it has are {' or '.join(states)})" if states else ""
    return f"waiting for a worker of the queue '{queue}'{others}: run `piply worker --queue {queue}`"


class TaskReasons:
    def __init__(self, project: Project, definition: Definition, tasks: dict[int, TaskRun]) -> None:
        self._project = project
        self._tasks = tasks
        self._slots = limits.run_slots(definition)

    def __call__(self, node: Node) -> str | None:
        task = self._tasks[node.position]
        if task.status == "pending":
            return self._awaited(node)
        if task.status != "queued":
            return task.reason
        return "; ".join(filter(None, [task.reason, self._obstacle(node, task)]))

    def _awaited(self, node: Node) -> str:
        needs = [self._tasks[need] for need in node.needs if need in self._tasks]
        names = [need.task_id for need in needs if not need.ended]
        return f"waiting for {some_of(names, 3) or 'the run to reach it'}"

    def _obstacle(self, node: Node, task: TaskRun) -> str:
        if task.ready_at and task.ready_at > self._project.clock():
            return f"waiting out the retry delay, until {iso(round(task.ready_at))}"
        if task.queue and not self._roster.slots()[task.queue]:
            return _lack_of_workers(self._roster, task.queue) or "waiting to hear from the broker"
        for limit in reversed(limits.lane(node.task)):
            if self._room.get(limit, 1) <= 0:
                return f"waiting for a slot in {limits.in_words(limit)}"
        if self._running >= self._slots:
            return f"waiting for a slot in the run (max_parallel_tasks is {self._slots})"
        return "ready to start"

    @cached_property
    def _room(self) -> dict[tuple[str, str], int]:
        room = limits.room(self._project.db)
        queues = {(limits.QUEUE, name): slots for name, slots in self._roster.slots().items()}
        return room | {limit: slots + room.get(limit, 0) for limit, slots in queues.items()}

    @cached_property
    def _roster(self) -> Roster:
        return roster.recorded(self._project.db)

    @cached_property
    def _running(self) -> int:
        return sum(task.status == "running" for task in self._tasks.values())
