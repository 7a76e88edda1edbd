"""A run's state machine: which tasks are ready, which never will be, and how the run ends. No I/O."""

from collections.abc import Collection, Iterable
from itertools import chain

from piply.plan import groups
from piply.plan.graph import Node
from piply.store.events import storable
from piply.store.task_runs import TaskRun
from piply.supervisor.protocol import Exit

_FAILURES = ("failed", "interrupted", "cancelled")


class Progress:
    def __init__(
        self,
        nodes: list[Node],
        recorded: Iterable[TaskRun],
        now: float,
        selected: Collection[int] | None = None,
    ) -> None:
        self.nodes = nodes
        self.tasks = [
            TaskRun(node.position, node.id, node.priority, node.task.get("pool"), node.task.get("queue"))
            for node in nodes
        ]
        self.halt_reason: str | None = None
        self._selected = range(len(nodes)) if selected is None else selected
        self._changed = set(self._selected)
        for task in recorded:
            self.tasks[task.position] = task
            self._changed.discard(task.position)
        self._changes = max((task.change for task in self.tasks), default=0)
        self._starts = max((task.serial or 0 for task in self.tasks), default=0)
        self._ready = [task for task in self.tasks if task.status == "queued"]
        self._dependents: list[list[int]] = [[] for _ in nodes]
        self._awaited = [0] * len(nodes)
        unfinished = {task.position for task in self.tasks if not task.ended}
        self._unfinished = len(unfinished)
        needs = ((node.position, need) for node in nodes for need in node.needs)
        for position, need in chain(needs, groups.waits(nodes, unfinished)):
            self._dependents[need].append(position)
            self._awaited[position] += need in unfinished
        self._release([task.position for task in self.tasks if not self._awaited[task.position]], now)

    @property
    def finished(self) -> bool:
        return not self._unfinished

    def take_ready(self) -> list[TaskRun]:
        """The tasks queued since the last call. A retry's `ready_at` may lie ahead."""
        ready, self._ready = self._ready, []
        return ready

    def take_changed(self) -> list[TaskRun]:
        """The selected tasks that have changed since the last call."""
        changed = [self.tasks[position] for position in self._changed if position in self._selected]
        self._changed.clear()
        self._changes += 1
        for task in changed:
            task.change = self._changes
        return changed

    def count_on_from(self, other: "Progress") -> None:
        """The stages of one run number their changes and attempts in one sequence."""
        self._changes, self._starts = max(self._changes, other._changes), max(self._starts, other._starts)

    def begin(self, task: TaskRun, place: str, now: float) -> None:
        self._starts += 1
        task.status, task.reason, task.place = "running", None, place
        task.attempt, task.serial, task.started_at = task.attempt + 1, self._starts, now
        self._changed.add(task.position)

    def conclude(self, task: TaskRun, exit: Exit, now: float) -> None:
        """Take in how an attempt ended."""
        self._changed.add(task.position)
        if exit.status in ("unstarted", "skipped", "up_to_date"):
            task.attempt, task.started_at = task.attempt - 1, None
        if exit.status == "unstarted":
            self._queue(task, task.ready_at or now)
            return
        task.status, task.reason = exit.status, exit.reason and storable(exit.reason)
        task.exit_code, task.details, task.ended_at = exit.exit_code, exit.details, exit.ended_at or now
        if exit.status == "cancelled":
            task.reason = self.halt_reason or task.reason
        if gap := exit.details.get("log_error"):
            task.reason = "; ".join(filter(None, [task.reason, gap]))
        delay = self._retry_delay(task)
        if delay is None:
            self._release(self._close(task), now)
            return
        task.earlier_attempts = [*task.earlier_attempts, task.this_attempt()]
        task.reason = f"attempt {task.attempt} {task.status}: {task.reason}"
        task.started_at = task.ended_at = task.exit_code = None
        self._queue(task, (exit.ended_at or now) + delay)

    def halt(self, reason: str, now: float) -> list[TaskRun]:
        """Let nothing more start, and return the running tasks, which the caller must stop."""
        self.halt_reason = reason
        for task in self.tasks:
            if task.status in ("pending", "queued"):
                self._abandon(task, now)
        return [task for task in self.tasks if task.status == "running"]

    def verdict(self) -> tuple[str, str | None]:
        """The finished run's status and reason. It is `cancelled` only if a halt cost it a task."""
        failures = [
            self.tasks[position] for position in self._selected if self.tasks[position].status in _FAILURES
        ]
        if cancelled := [task for task in failures if task.status == "cancelled"]:
            return "cancelled", self.halt_reason or cancelled[0].reason
        failures = [task for task in failures if not self.nodes[task.position].task.get("allow_failure")]
        if not failures:
            return "success", None
        first = min(failures, key=lambda task: (task.status != "failed", task.after_failure, task.ended_at))
        others = f" (and {len(failures) - 1} more)" if len(failures) > 1 else ""
        return first.status, f"{first.task_id}: {first.reason}{others}"

    def _retry_delay(self, task: TaskRun) -> float | None:
        policy = self.nodes[task.position].task.get("retry", {})
        if task.status not in ("failed", "interrupted") or task.attempt > policy.get("attempts", 0):
            return None
        growth = float(policy.get("backoff", 1)) ** min(task.attempt - 1, 50)
        return float(policy.get("delay_seconds", 0) * growth)

    def _queue(self, task: TaskRun, ready_at: float) -> None:
        task.status, task.ready_at = "queued", ready_at
        if self.halt_reason:
            self._abandon(task, ready_at)
        else:
            self._ready.append(task)

    def _abandon(self, task: TaskRun, now: float) -> None:
        task.status, task.reason, task.ended_at = "cancelled", self.halt_reason, now
        self._close(task)

    def _close(self, task: TaskRun) -> list[int]:
        """Count a task as ended, and return the dependents that waited only for it."""
        self._unfinished -= 1
        self._changed.add(task.position)
        for dependent in self._dependents[task.position]:
            self._awaited[dependent] -= 1
        return [dependent for dependent in self._dependents[task.position] if not self._awaited[dependent]]

    def _release(self, positions: list[int], now: float) -> None:
        while positions:
            task = self.tasks[positions.pop()]
            if task.status != "pending":
                continue
            self._changed.add(task.position)
            if self._passed_over(task):
                task.ended_at = now
                positions += self._close(task)
            else:
                self._queue(task, now)

    def _passed_over(self, task: TaskRun) -> bool:
        """End a task whose dependencies have all ended, if it must not run."""
        node = self.nodes[task.position]
        needs = [self.tasks[need] for need in node.needs]
        failure = next((need for need in needs if need.failed), None)
        rule = node.task.get("on_upstream_failure", "skip")
        if not node.task.get("enabled", True):
            task.status, task.reason = "skipped", "it is disabled"
        elif failure and rule != "continue":
            task.status, task.after_failure = "failed" if rule == "fail" else "skipped", True
            task.reason = failure.reason if failure.after_failure else f"{failure.task_id} did not succeed"
        elif skipped := self._wholly_skipped(needs):
            task.status, task.reason = "skipped", f"{skipped} was skipped"
        elif task.position not in self._selected:
            task.status = "up_to_date"  # never stored: it only keeps its dependents in order
        return task.status != "pending"

    def _wholly_skipped(self, needs: list[TaskRun]) -> str | None:
        """A dependency of which a condition skipped every instance."""
        skipped: dict[str, bool] = {}
        for need in needs:
            name = self.nodes[need.position].template_id
            skipped[name] = skipped.get(name, True) and need.status == "skipped" and not need.after_failure
        return next((name for name, wholly in skipped.items() if wholly), None)
