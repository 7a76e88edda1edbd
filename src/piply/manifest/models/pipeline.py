"""The keys of a Pipeline, a PipelineTemplate and a PipelineDeployment."""

from piply.manifest import scalars
from piply.manifest.models import shared
from piply.manifest.models.sensor import SENSORS
from piply.manifest.models.task import TASKS
from piply.manifest.resource import Spec
from piply.manifest.scalars import (
    BOOLEAN,
    DELAY,
    DURATION,
    FILLED,
    FUNCTION,
    NAME,
    PRIORITY,
    TEXT,
    choice,
    integer,
)
from piply.manifest.shapes import Either, Key, Keys, ListOf, MapOf, MisfitError, Record, Scalar


def _one_rhythm(schedule: Spec, _partial: bool) -> Spec:
    given = [key for key in ("cron", "every", "interval_seconds") if key in schedule]
    if not given:
        raise ValueError("needs `cron` or `every`. A deployment's schedule replaces its template's whole.")
    if len(given) > 1:
        raise MisfitError((given[1],), f"cannot go with '{given[0]}': keep one of them")
    return {"every" if key == "interval_seconds" else key: value for key, value in schedule.items()}


_SCHEDULE = Either(
    "a cron expression, or a mapping with `cron` or `every`",
    scalar=Scalar("a cron expression", FILLED.schema, lambda cron: {"cron": scalars.filled(cron)}),
    mapping=Record(
        {
            "cron": Key(FILLED, "Five fields, or a name such as `@daily`. Put it in quotes."),
            "every": Key(DURATION, "A fixed interval, aligned to the epoch."),
            "interval_seconds": Key(DURATION, "The same as `every`."),
            "timezone": Key(FILLED, "An IANA name. Default: the pipeline's, the Workspace's, UTC."),
            "catchup": Key(choice("latest", "none", "all"), "Which slots run after downtime.", "latest"),
            "overlap": Key(
                choice("queue", "skip", "replace"), "What a slot does at `max_concurrent_runs`.", "queue"
            ),
            "day_match": Key(choice("any", "all"), "Required when both day fields of `cron` are restricted."),
        },
        finish=_one_rhythm,
        partial=False,
    ),
)
_PARAMETER = Record(
    {
        "type": Key(
            choice("string", "integer", "number", "boolean", "date"), "What a value must be.", "string"
        ),
        "choices": Key(ListOf(TEXT), "The only values allowed."),
        "default": Key(TEXT, "The value when none is given. Without one the parameter is required."),
        "description": shared.DESCRIPTIVE["description"],
    }
)
_RETRY = Record(
    {
        "attempts": Key(integer(0), "Further tries: 2 means three runs at most.", 0),
        "mode": Key(choice("resume", "startover"), "`resume` keeps the tasks that succeeded.", "resume"),
        "delay_seconds": Key(DELAY, "The wait before the next try.", 0),
    }
)

_KEYS: Keys = {
    **shared.DESCRIPTIVE,
    "tasks": Key(TASKS, "The tasks, by id."),
    "timezone": Key(FILLED, "The calendar of the schedule and of `{ds}`. Default: the Workspace's, UTC."),
    "variables": Key(
        shared.VARIABLES, "Values for `{name}`, over the Workspace's. They are pasted as written."
    ),
    "params": Key(
        MapOf(_PARAMETER, scalars.variable_name, bare=True), "The parameters that a run may be given."
    ),
    "entities": Key(shared.ENTITIES, "Runs each task once for each value. Several names multiply."),
    "env": Key(shared.VARIABLES, "Environment variables for every task."),
    "env_file": Key(ListOf(FILLED), "Dotenv files that every task gets."),
    "enabled": Key(BOOLEAN, "`false` parks it: nothing starts it but a person.", True),
    "paused": Key(BOOLEAN, "Slots are skipped. Sensor events and triggers wait.", False),
    "schedule": Key(_SCHEDULE, "When it runs by itself."),
    "sensors": Key(SENSORS, "What starts a run when something changes, by id."),
    "retry": Key(_RETRY, "Tries a failed run again, as a new run."),
    "triggers_on_success": Key(ListOf(FILLED), "The pipelines to start after a success."),
    "max_parallel_tasks": Key(integer(1), "How many tasks of one run may run at once.", 4),
    "max_concurrent_runs": Key(integer(1), "How many runs may run at once. Further ones queue.", 1),
    "priority": Key(PRIORITY, "Added to the priority of each task.", 0),
    "timeout": Key(DURATION, "How long a whole run may take."),
    **shared.RUNTIME,
    "on_render": Key(FUNCTION, "Called before a run's first task."),
    "on_finish": Key(FUNCTION, "Called after a run succeeds."),
    "on_failure": Key(FUNCTION, "Called after a run fails."),
    "notify": shared.NOTIFY,
    "auto_pause_after": Key(integer(1), "Pauses the pipeline after this many failed runs in a row."),
}

_DEPLOYMENT_KEYS: Keys = {
    "template": Key(NAME, "The PipelineTemplate that this deploys.", required=True),
    "tenant": Key(FILLED, "Sets `{tenant}` and `{tenant_id}`."),
    "environment": Key(FILLED, "Sets `{environment}`."),
}


def _names_template(deployment: Spec, _partial: bool) -> Spec:
    if deployment.get("template") is None:
        raise ValueError("'template' is missing")
    return deployment


PIPELINE = Record(
    _KEYS, hints={key: f"'{key}' is a key of a PipelineDeployment." for key in _DEPLOYMENT_KEYS}
)
DEPLOYMENT = Record({**_DEPLOYMENT_KEYS, **_KEYS}, partial=True, finish=_names_template)
