"""What a run would do, found by taking its state machine through the motions. No I/O."""

import heapq
from collections.abc import Callable, Iterator
from itertools import count
from typing import Literal, NamedTuple

from piply.fresh.basis import PENDING
from piply.fresh.ledger import Outlook
from piply.plan.graph import Node
from piply.runner.progress import Progress
from piply.supervisor.protocol import Exit

Action = Literal["run", "up_to_date", "skip"]


class Step(NamedTuple):
    node: Node
    action: Action
    reasons: list[str]
    diff: str = ""


def forecast(
    progress: Progress,
    foresee: Callable[[Node], Outlook],
    *,
    force: bool = False,
    skips: Callable[[Node], str | None] = lambda _: None,
) -> list[Step]:
    """The selected tasks of a new `progress`, as they would start one at a time if all succeeded.

    `foresee` is asked about each task with products, and `skips` whether a condition rules a task out.
    """
    steps: list[Step] = []
    ready: list[tuple[int, float, int]] = []
    for turn in count(1):
        steps += _passed_over(progress)
        for task in progress.take_ready():
            heapq.heappush(ready, (-task.priority, task.ready_at or 0, task.position))
        if not ready:
            break
        node = progress.nodes[heapq.heappop(ready)[-1]]
        step, exit = _outcome(node, skips(node), foresee, force)
        steps.append(step)
        progress.begin(progress.tasks[node.position], "", turn)
        progress.conclude(progress.tasks[node.position], exit, turn)
    return steps


def _passed_over(progress: Progress) -> Iterator[Step]:
    for task in sorted(progress.take_changed(), key=lambda task: task.position):
        if task.status == "skipped" and task.place is None:
            yield Step(progress.nodes[task.position], "skip", [task.reason or ""])


def _outcome(
    node: Node, skip: str | None, foresee: Callable[[Node], Outlook], force: bool
) -> tuple[Step, Exit]:
    if skip:
        return Step(node, "skip", [skip]), Exit("", "skipped", skip)
    if not node.task.get("products"):
        return Step(node, "run", ["it has no products"]), Exit("", "success")
    outlook = foresee(node)
    if reasons := ["it is forced"] * force + outlook.reasons:
        return Step(node, "run", reasons, outlook.diff), Exit(
            "", "success", details={"fresh": {"token": PENDING}}
        )
    return Step(node, "up_to_date", []), Exit("", "up_to_date", details={"fresh": outlook.mark})
