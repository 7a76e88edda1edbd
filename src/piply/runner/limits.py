"""The limits that runs share, and how much of each is this owner's to use."""

from collections import Counter

from piply.manifest.resource import Spec
from piply.plan.definition import Definition
from piply.runner.ready import Lane, Limit
from piply.store import settings, task_runs
from piply.store.database import Database

ALL_TASKS: Limit = ("workspace", "max_parallel_tasks")
DEFAULT_ALL_TASKS = 32
DEFAULT_RUN_TASKS = 4


def run_slots(definition: Definition) -> int:
    return int(definition.get("max_parallel_tasks", DEFAULT_RUN_TASKS))


def in_words(limit: Limit) -> str:
    return "the Workspace's max_parallel_tasks" if limit == ALL_TASKS else "the {} '{}'".format(*limit)


def lane(task: Spec) -> Lane:
    return _lane(task.get("pool"))


def _lane(pool: str | None) -> Lane:
    return (ALL_TASKS, ("pool", pool)) if pool else (ALL_TASKS,)


def sizes(db: Database) -> dict[Limit, int]:
    workspace = settings.get(db, settings.WORKSPACE)
    pools = {("pool", name): size for name, size in workspace.get("pools", {}).items()}
    return {ALL_TASKS: workspace.get("max_parallel_tasks", DEFAULT_ALL_TASKS), **pools}


def in_use(db: Database, *, except_owner: str | None = None) -> Counter[Limit]:
    used: Counter[Limit] = Counter()
    for pool, count in task_runs.running_by_pool(db, except_owner=except_owner).items():
        used.update(dict.fromkeys(_lane(pool), count))
    return used


def room(db: Database, *, except_owner: str | None = None) -> dict[Limit, int]:
    """What the running tasks, or those of other owners, leave of each limit."""
    used = in_use(db, except_owner=except_owner)
    return {limit: size - used[limit] for limit, size in sizes(db).items()}
