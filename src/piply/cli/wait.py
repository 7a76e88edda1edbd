"""`wait`."""

import re
import time
from collections.abc import Callable
from typing import Any

import click

from piply.cli.kinds import kind_and_name
from piply.cli.output import selector_option
from piply.cli.target import Target, with_target
from piply.errors import NotFoundError, PiplyError, did_you_mean
from piply.manifest.units import parse_duration
from piply.operations import resources, revisions, runs, sources
from piply.operations.status import show as show_status
from piply.operations.times import epoch
from piply.store.runs import STATUSES

_INTERVAL = 0.1
_KINDS = ("pipeline", "deployment", "template", "workspace")

Obstacle = Callable[[], str | None]
"""Says why the wait goes on. It raises once there is no hope."""


@click.command()
@click.argument("names", metavar="[KIND/NAME]...", nargs=-1)
@click.option(
    "--for", "goal", required=True, metavar="GOAL", help="condition=TYPE[=STATUS], commit=SHA or status=S."
)
@click.option("--all", is_flag=True, expose_value=False, help="Every pipeline, which is also the default.")
@click.option("--timeout", default="30s", show_default=True, help="When to give up, with exit code 1.")
@selector_option
@with_target()
def wait(target: Target, names: tuple[str, ...], goal: str, timeout: str, selector: str | None) -> None:
    """Wait until pipelines have a condition, a commit is live, or runs have a status."""
    try:
        deadline = time.monotonic() + parse_duration(timeout)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--timeout") from None
    for name, obstacle in _obstacles(target, names, goal, selector).items():
        while why := obstacle():
            if time.monotonic() >= deadline:
                raise PiplyError(f"timed out after {timeout}: {why}")
            time.sleep(_INTERVAL)
        click.echo(f"{name} condition met")


def _obstacles(
    target: Target, names: tuple[str, ...], goal: str, selector: str | None
) -> dict[str, Obstacle]:
    what, _, value = goal.partition("=")
    if what == "commit" and re.fullmatch("[0-9a-fA-F]{4,}", value) and not names:
        return {f"commit/{value}": lambda: _commit(target, value.lower())}
    if what == "status" and value and names:
        return {name: _status(target, name.removeprefix("run/"), value) for name in names}
    kind, _, status = value.title().partition("=")
    if what == "condition" and kind in ("Ready", "Paused") and status in ("", "True", "False", "Unknown"):
        return {
            name: _condition(target, name, selector, kind, status or "True")
            for name in names or ["pipelines"]
        }
    raise click.UsageError(
        "Write --for condition=Ready or condition=Paused (with =False if you like), "
        "--for commit=SHA with no names, or run/ID --for status=success."
    )


def _condition(target: Target, subject: str, selector: str | None, type_: str, status: str) -> Obstacle:
    kind: Any
    kind, name = kind_and_name(subject, None, _KINDS)

    def obstacle() -> str | None:
        try:
            found = target.call(resources.search, kind, name, selector)
        except NotFoundError as error:  # a commit on its way may bring it
            return str(error)
        for resource in found:
            held = {each["type"]: each for each in resource["status"]["conditions"]}.get(type_)
            if not held or held["status"] != status:
                why = (
                    f"{held['status']}: {held['message'] or held['reason']}"
                    if held
                    else "not a condition of it"
                )
                return f"{type_} of {kind}/{resource['metadata']['name']} is {why}"
        return None if found else f"there is no such {kind}"

    return obstacle


def _commit(target: Target, wanted: str) -> str | None:
    followed = target.call(sources.search)
    applied = [source["applied_commit"] for source in followed]
    applied += [revision["commit"] for revision in target.call(revisions.history, 100)]
    if any(commit and commit.startswith(wanted) for commit in applied):
        return None
    for source in followed:
        if source["error"] and (source["attempted_commit"] or "").startswith(wanted):
            # A new controller, perhaps with another --path, has yet to judge it.
            started = target.call(show_status)["controller"]["started_at"]
            if not started or epoch(started) <= epoch(source["attempted_at"] or started):
                raise PiplyError(f"commit {wanted} was rejected:\n{source['error']}")
            return f"commit {wanted} was rejected before the controller restarted:\n{source['error']}"
    return f"commit {wanted} has not been applied"


def _status(target: Target, run_id: str, status: str) -> Obstacle:
    if status not in STATUSES:
        raise click.UsageError(f"No run has the status '{status}'.{did_you_mean(status, STATUSES)}")

    def obstacle() -> str | None:
        nonlocal run_id
        run = target.call(runs.progress, run_id, 1 << 62)["run"]
        run_id = run["id"]  # a pipeline's name would move on to each newer run
        why = None if run["status"] == status else f"run {run['id']} is {run['status']}"
        if why and run["ended_at"]:
            raise PiplyError(": ".join(filter(None, [f"{why}, for good", run["reason"]])))
        return why

    return obstacle
