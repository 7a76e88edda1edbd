"""A pipeline's hooks: each is a stage of one task, before or after the run's own.

So a hook is supervised, logged and adopted like any task. Its row has a negative position.
"""

from collections.abc import Iterable, Mapping
from copy import copy
from typing import Any

from piply.plan.definition import HOOKS, Definition
from piply.plan.graph import Node
from piply.runner.progress import Progress
from piply.runner.results import Results
from piply.store.task_runs import TaskRun


class Hooks:
    def __init__(
        self, definition: Definition, work: Progress, recorded: Iterable[TaskRun], now: float
    ) -> None:
        self._definition = definition
        self._work = work
        self._stages: dict[str, Progress] = {}
        for task in recorded:
            self._stages[task.task_id] = Progress([self._node(task.task_id)], [_moved(task, 0)], now)

    @property
    def tasks(self) -> list[TaskRun]:
        return [self._stored(self._stages[name].tasks[0]) for name in HOOKS if name in self._stages]

    @property
    def closing(self) -> bool:
        return "on_finish" in self._stages or "on_failure" in self._stages

    def stage(self, now: float, *, cancelled: bool) -> Progress | None:
        """What the run has to do now, if anything."""
        if opening := self._open("on_render", now):
            if not opening.finished:
                return opening
            if not (opening.tasks[0].succeeded or self._work.finished):
                self._work.halt(opening.halt_reason or "on_render did not succeed", now)
        if not self._work.finished:
            return self._caught_up(self._work)
        status = self.before_closing()[0]
        if cancelled and status != "success" and not self.closing:
            return None
        closing = self._open("on_finish" if status == "success" else "on_failure", now)
        return None if closing is None or closing.finished else closing

    def take_changed(self) -> list[TaskRun]:
        changed = self._caught_up(self._work).take_changed()
        for stage in self._stages.values():
            changed += map(self._stored, self._caught_up(stage).take_changed())
        return changed

    def before_closing(self) -> tuple[str, str | None]:
        opening = self._stages.get("on_render")
        return opening.verdict() if opening and opening.tasks[0].failed else self._work.verdict()

    def verdict(self) -> tuple[str, str | None]:
        """A hook that fails, fails the run."""
        status, reason = self.before_closing()
        if "on_finish" in self._stages:
            return self._stages["on_finish"].verdict()
        if "on_failure" in self._stages and (problem := self._stages["on_failure"].verdict()[1]):
            return status, f"{reason}; {problem}"
        return status, reason

    def position(self, task: TaskRun) -> int:
        return HOOKS.index(task.task_id) - len(HOOKS)

    def offered(self, context: Mapping[str, Any], report: Results) -> dict[str, Any]:
        """The arguments that a hook may ask for."""
        failures = [task for task in (*report["hooks"], *report["tasks"]) if task["error"]]
        traces = [
            f"{task['name']}:\n{(task['traceback'] or task['error'] or '').rstrip()}\n" for task in failures
        ]
        pipeline = {
            **{key: self._definition.get(key) for key in ("name", "title", "description", "labels")},
            **{key: context[key] for key in ("run_id", "tenant_id", "params", "ds")},
            "tasks": [task["name"] for task in report["tasks"]],
        }
        return {"pipeline": pipeline, "report": report, "traceback": "\n".join(traces) or report["reason"]}

    def _stored(self, task: TaskRun) -> TaskRun:
        return _moved(task, self.position(task))

    def _open(self, name: str, now: float) -> Progress | None:
        if name not in self._stages and name in self._definition["hooks"]:
            self._stages[name] = Progress([self._node(name)], [], now)
        return self._caught_up(self._stages[name]) if name in self._stages else None

    def _node(self, name: str) -> Node:
        task = self._definition["hooks"][name]
        if "timeout" in self._definition:
            task = {**task, "timeout": self._definition["timeout"]}
        return Node(0, name, name, task, self._definition.get("priority", 0), (), None, {}, {})

    def _caught_up(self, stage: Progress) -> Progress:
        for other in (self._work, *self._stages.values()):
            stage.count_on_from(other)
        return stage


def _moved(task: TaskRun, position: int) -> TaskRun:
    moved = copy(task)
    moved.position = position
    return moved
