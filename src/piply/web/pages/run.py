"""One run: its graph, its timeline, and one task in full."""

from collections.abc import Mapping
from contextlib import suppress
from itertools import islice
from typing import Any

from piply.errors import NotFoundError
from piply.operations import artifacts, changes, runs
from piply.operations.project import Project
from piply.operations.runs import RunDetail, RunTasks, TaskDetail
from piply.plan import diff_lines
from piply.plan.drawing import figure
from piply.store import runs as recorded
from piply.store.task_runs import TaskRun
from piply.web import charts, paging, words
from piply.web.links import url
from piply.web.pages import log

_PAGE = 100
_MOST_ARTIFACTS = 100
_MOST_DIFF_LINES = 200
_LONGEST_OUTPUT = 20_000
_OF_INTEREST = ("failed", "interrupted", "running")


def show(
    project: Project,
    run_id: str,
    place: log.Place,
    q: str = "",
    status: str = "",
    page: int = 1,
    fold: bool | None = None,
) -> dict[str, Any]:
    with project.db.snapshot():
        found = recorded.get(project.db, run_id)
        run, tasks = runs.detail(project, found, []), RunTasks(project, found, hooks=True)
        position = _chosen(tasks, place.task, run["id"])
        chosen = None if position is None else tasks.detail(position)
        listed = paging.cut(_matching(tasks.states, q, status), page, _PAGE)
        shown: dict[str, Any] = {
            "task": chosen,
            "page": paging.Slice([tasks.detail(state.position) for state in listed.rows], *listed[1:]),
            "output": chosen and _output(project, run, chosen),
            "related": _related(project, run),
            **_changes(project, run),
        }
    if chosen:
        shown |= log.show(project, run["id"], place._replace(task=chosen["id"]))
    return shown | {
        "run": run,
        "params": run["sensor"] | run["params"],
        "q": q,
        "status": status,
        "tally": figure.tally([state.status for state in tasks.states.values()]),
        "graph": _graph(run, tasks, chosen, fold),
        "is_mapped": any(node.entity_key for node in tasks.nodes),
        "timeline": charts.Timeline(run, project.clock()),
        "artifacts": paging.cut(artifacts.search(project, run["id"]), 1, _MOST_ARTIFACTS),
    }


def _chosen(tasks: RunTasks, name: str, run_id: str) -> int | None:
    """The task that a reader most likely came for, among those with the name: a failure, else the latest."""

    def interest(state: TaskRun) -> tuple[float, ...]:
        if state.status in _OF_INTEREST:  # in the order in which the run's reason picks its culprit
            is_allowed = state.status != "running" and tasks.nodes[state.position].task.get("allow_failure")
            when = state.ended_at or state.started_at or float("inf")
            return bool(is_allowed), _OF_INTEREST.index(state.status), state.after_failure, when
        return 2, state.position < 0, -(state.started_at or 0)

    states = list(tasks.states.values())
    if name:
        exact = [state for state in states if state.task_id == name]
        states = exact or [state for state in states if tasks.nodes[state.position].template_id == name]
        if not states:
            raise NotFoundError(f"run {run_id} has no task '{name}'.")
    return min(states, key=interest).position if states else None


def _matching(states: Mapping[int, TaskRun], text: str, status: str) -> list[TaskRun]:
    """In the order in which they first started."""

    def first_start(state: TaskRun) -> float:
        first = state.earlier_attempts[0]["started_at"] if state.earlier_attempts else state.started_at
        return first or float("inf")

    text = text.casefold()
    found = (
        each for each in states.values() if text in each.task_id.casefold() and status in ("", each.status)
    )
    return sorted(found, key=first_start)


def _graph(run: RunDetail, tasks: RunTasks, chosen: TaskDetail | None, fold: bool | None) -> charts.Graph:
    states = {position: state for position, state in tasks.states.items() if position >= 0}  # no hooks
    durations = {
        position: words.duration(max(0, state.ended_at - state.started_at))
        for position, state in states.items()
        if state.started_at and state.ended_at
    }
    statuses = {position: state.status for position, state in states.items()}
    return charts.graph(
        figure.of(tasks.nodes, states, statuses=statuses, notes=durations, fold=fold),
        [chosen["id"], chosen["template_id"]] if chosen else [],
        lambda box: (
            url("runs", run["id"], task=box.id, q=box.id if box.folded else None, fold=fold) + "#task"
        ),
    )


def _output(project: Project, run: RunDetail, task: TaskDetail) -> dict[str, Any] | None:
    if task["status"] in ("success", "up_to_date"):
        with suppress(NotFoundError):
            output = runs.output(project, run["id"], task["id"])
            if output["value"] not in (None, ""):
                text = words.shown(output["value"])
                return {"text": text[:_LONGEST_OUTPUT], "cut": output["cut"] or len(text) > _LONGEST_OUTPUT}
    return None


def _related(project: Project, run: RunDetail) -> list[tuple[str, runs.RunSummary]]:
    related = []
    for relation, run_id in (("Parent", run["parent_run_id"]), ("Retry of", run["retry_of"])):
        if run_id and (earlier := recorded.find(project.db, run_id)):
            related.append((relation, runs.summary(project, earlier)))
    later = (
        ("Retried as" if each["retry_of"] == run["id"] else "Triggered", each) for each in run["followers"]
    )
    return [*related, *later]


def _changes(project: Project, run: RunDetail) -> dict[str, Any]:
    found = changes.since_last_good(project, run["id"])
    told = diff_lines.tell([found["definition"]]) if found["definition"] else ()
    lines = (line for line in told if line.text and not line.is_heading)
    return {"changes": found, "diff": list(islice(lines, _MOST_DIFF_LINES))}
