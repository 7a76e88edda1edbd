"""What a run was given, and the values that follow from it."""

import json
from collections.abc import Mapping
from datetime import UTC, datetime, tzinfo
from typing import Any, TypedDict

from piply.plan import parameters
from piply.plan.definition import Definition, tenant_values
from piply.store.runs import Run


class Inherited(TypedDict):
    parent: dict[str, str]
    authored: dict[str, str]
    data: dict[str, Any]
    params: dict[str, Any]
    timezone: str


class Inputs(TypedDict, total=False):
    """Stored with the run, and handed whole to its retries."""

    params: Mapping[str, str]
    queried: list[str]
    """The parameters that its `.sql` files required when a person queued it."""
    sensor: Mapping[str, Any]
    inherited: Inherited
    task_id: str
    """Run only this task and what it depends on."""
    select: list[str]
    exclude: list[str]
    """Present along with `select`."""
    borrowed: dict[str, list[str]]
    """By the run that lends them, the tasks that are left out and whose outputs stand in."""
    force: bool
    """No task is up to date."""
    partial: bool
    """A person chose some of the tasks, so success triggers nothing downstream."""
    draft: bool
    """Its definition came from Python, and is not what is applied."""
    caller: str | None
    """For a run from Python: the script or manifest that declares its pipeline."""
    first_run_id: str
    """The `{run_id}` of a resumed run."""
    resume_from: str
    """The run whose successful tasks are kept."""
    debug: str
    """What to do when a function raises: `later`, or the address of a waiting terminal."""
    rerun: str
    """A task to run again with its dependents, even if it succeeded."""


def inputs_of(run: Run) -> Inputs:
    inputs: Inputs = json.loads(run.inputs)
    return inputs


class RunValues:
    """The values that all tasks of a run share. Raises InputError if the run lacks a parameter."""

    def __init__(self, run: Run, definition: Definition) -> None:
        inputs = inputs_of(run)
        inherited = inputs.get("inherited") or Inherited(
            parent={}, authored={}, data={}, params={}, timezone=_calendar(definition)
        )
        sensor = inputs.get("sensor", {})
        tenant = tenant_values(definition, run.tenant_id)
        arrived = {**inherited["data"], **sensor.get("values", {}), **tenant}
        params = _accepted(definition, inputs, arrived, inherited["authored"])

        self._bequest = Inherited(
            parent={"run_id": run.id, "pipeline_id": run.pipeline_id},
            authored={**definition.get("variables", {}), **inherited["authored"]},
            data={**arrived, **params},
            params={**inherited["params"], **parameters.decode(definition, params)},
            timezone=inherited["timezone"],
        )
        times = _times(run.logical_time, inherited["timezone"])
        run_id = inputs.get("first_run_id", run.id)
        self.authored = {**definition.get("workspace_variables", {}), **self._bequest["authored"]}
        self.data = {**self._bequest["data"], **times, "run_id": run_id}
        self.context: dict[str, Any] = {
            **times,
            "run_id": run_id,
            "pipeline_id": run.pipeline_id,
            "tenant_id": run.tenant_id,
            "params": self._bequest["params"],
        }
        if inherited["parent"]:
            self.context["parent"] = inherited["parent"]
        if sensor:
            self.context["sensor"] = sensor.get("context", {})

    def bequest(self) -> Inherited:
        """What a downstream run inherits: all that this run set or was given, but none of the Workspace."""
        return self._bequest


def _accepted(
    definition: Definition, inputs: Inputs, arrived: Mapping[str, Any], inherited: Mapping[str, str]
) -> dict[str, str]:
    given, queried = inputs.get("params", {}), inputs.get("queried", ())
    # What arrived from elsewhere obeys a declaration of its name, and wins over the default.
    declared = {
        name: arrived[name] for name in definition.get("params", {}) if isinstance(arrived.get(name), str)
    }
    accepted = parameters.accept(definition, {**declared, **given}, {*arrived, *inherited}, queried)
    outranked = inherited.keys() - given.keys() - declared.keys()
    return {name: value for name, value in accepted.items() if name not in outranked}


def _calendar(definition: Definition) -> str:
    zone: str = definition.get("schedule", definition)["timezone"]
    return zone


def _times(instant: float, timezone: str) -> dict[str, str]:
    zone: tzinfo = UTC
    if timezone != "UTC":
        from zoneinfo import ZoneInfo

        zone = ZoneInfo(timezone)
    moment = datetime.fromtimestamp(int(instant), UTC)
    return {
        "ds": moment.astimezone(zone).date().isoformat(),
        "ts": moment.isoformat(),
        "ts_nodash": moment.strftime("%Y%m%dT%H%M%S"),
    }
