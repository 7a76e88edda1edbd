"""All there is to know about one resource, for a person to read."""

from typing import Any, Literal

from piply.errors import NotFoundError
from piply.operations import events, pipelines, resources, runs, schedules, sensors
from piply.operations.pipelines import PipelineDetail
from piply.operations.project import Project
from piply.runner.ownership import controller_pid

Kind = Literal["pipeline", "deployment", "template", "workspace", "sensor"]
_RECENT = 5
_EVENTS = 10


def describe(project: Project, kind: Kind, name: str) -> dict[str, Any]:
    """A resource with its conditions, values, recent runs and events."""
    with project.db.snapshot():
        facts = _sensor(project, name) if kind == "sensor" else _declared(project, kind, name)
        if kind in ("pipeline", "deployment"):
            facts |= _pipeline(project, name)
        elif kind == "template":
            facts["deployments"] = [
                each["id"] for each in pipelines.search(project) if each["template"] == name
            ]
        subject = f"{'pipeline' if kind == 'deployment' else kind}/{facts['name']}"
        return facts | {"events": events.search(project, subject, limit=_EVENTS)[::-1]}


def _declared(project: Project, kind: resources.Kind, name: str) -> dict[str, Any]:
    resource = resources.search(project, kind, name)[0]
    return {
        "name": name,
        "kind": resource["kind"],
        "title": resource["spec"].get("title"),
        "labels": resource["metadata"]["labels"],
        "file": "{file}:{line}".format_map(resource["status"]),
        "source": resource["status"]["source"],
        "generation": resource["metadata"]["generation"],
        "conditions": resource["status"]["conditions"],
    }


def _sensor(project: Project, name: str) -> dict[str, Any]:
    for sensor in sensors.search(project):
        if name in (sensor["id"], full_name := f"{sensor['pipeline_id']}/{sensor['id']}"):
            return {"name": full_name, **sensor, "id": None, "cursor": str(sensor["cursor"] or "")}
    raise NotFoundError(f"no sensor is named '{name}'. `piply get sensors` lists them.")


def _pipeline(project: Project, name: str) -> dict[str, Any]:
    pipeline = pipelines.show(project, name)
    return {
        "title": pipeline["title"],
        "template": pipeline["template"],
        "revision": pipeline["revision"],
        "commit": pipeline["commit"],
        "task_count": pipeline["task_count"],
        "schedule": pipeline["schedule"],
        "next_fire": pipeline["next_fire"],
        "paused_until": pipeline["paused_until"],
        "now": activity(project, pipeline),
        "variables": resources.variables(project, name),
        "sensors": sensors.search(project, name),
        "missed_slots": schedules.missed(project, name, _RECENT),
        "runs": runs.search(project, name, limit=_RECENT),
    }


def activity(project: Project, pipeline: PipelineDetail) -> str:
    """What a pipeline is doing, or why it is doing nothing."""
    if running := runs.search(project, pipeline["id"], "running", limit=1):
        return f"running, as run {running[0]['id']}" + (
            f" ({running[0]['reason']})" if running[0]["reason"] else ""
        )
    if queued := runs.search(project, pipeline["id"], "queued", limit=1):
        return f"not running: run {queued[0]['id']} is {queued[0]['reason']}"
    if pipeline["held_by"]:
        return f"not running: {pipeline['held_by']}"
    if not (pipeline["schedule"] or pipeline["sensor_count"]):
        return "not running: it has no schedule or sensor, so only a person or another pipeline starts it"
    if not controller_pid(project.folder):
        return "not running: no controller is up; `piply start` starts one"
    awaited = [
        pipeline["next_fire"] and f"its slot at {pipeline['next_fire']}",
        pipeline["sensor_count"] and "a sensor",
    ]
    return f"not running: waiting for {' or '.join(each for each in awaited if isinstance(each, str))}"
