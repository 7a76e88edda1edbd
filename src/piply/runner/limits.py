"""The limits that runs share, and how much of each is this owner's to use."""

from collections import Counter

from piply.manifest.resource import Spec
from piply.plan.definition import Definition
from piply.runner.ready import Lane, Limit
from piply.store import settings, task_runs
from piply.store.database import Database

ALL_TASKS: Limit = ("workspace", "max_parallel_tasks")
QUEUE = "queue"
DEFAULT_ALL_TASKS = 32
DEFAULT_RUN_TASKS = 4


def run_slots(definition: Definition) -> int:
    return int(definition.get("max_parallel_tasks", DEFAULT_RUN_TASKS))


def in_words(limit: Limit) -> str:
    return "the Workspace's max_parallel_tasks" if limit == ALL_TASKS else "the {} '{}'".format(*limit)


def lane(task: Spec) -> Lane:
    return _lane(task.get("pool"), task.get("queue"))


def _lane(pool: str | None, queue: str | None) -> Lane:
    """A task on a worker takes one of its queue's slots, and none of this machine's."""
    machine = (QUEUE, queue) if queue else ALL_TASKS
    return (machine, ("pool", pool)) if pool else (machine,)


def sizes(db: Database) -> dict[Limit, int]:
    workspace = settings.get(db, settings.WORKSPACE)
    pools = {("pool", name): size for name, size in workspace.get("pools", {}).items()}
    return {ALL_TASKS: workspace.get("max_parallel_tasks", DEFAULT_ALL_TASKS), **pools}


def in_use(db: Database, *, except_owner: str | None = None) -> Counter[Limit]:
    used: Counter[Limit] = Counter()
    for pool, queue, count in task_runs.running_by_lane(db, except_owner=except_owner):
        used.update(dict.fromkeys(_lane(pool, queue), count))
    return used


def room(db: Database, *, except_owner: str | None = None) -> dict[Limit, int]:
    """What the running tasks, or those of other owners, leave of each limit.

    A queue's is without its workers' slots, which the caller adds.
    """
    used = in_use(db, except_owner=except_owner)
    queues = {limit: -count for limit, count in used.items() if limit[0] == QUEUE}
    return queues | {limit: size - used[limit] for limit, size in sizes(db).items()}


def orphans_that_block(db: Database, owner: str) -> set[str]:
    """The ownerless runs that hold slots of a full limit, for which one of this owner's tasks waits."""
    left = room(db)
    wanted = {
        limit for _, pool, queue in task_runs.lanes(db, owner, "queued") for limit in _lane(pool, queue)
    }
    full = {limit for limit in wanted if left.get(limit, 1) <= 0}
    holders = task_runs.lanes(db, None, "running") if full else []
    return {run_id for run_id, pool, queue in holders if not full.isdisjoint(_lane(pool, queue))}
