"""`status`."""

from collections.abc import Iterator

import click

from piply.cli.output import output_option, plain, print_data, relative
from piply.cli.target import Target, with_target
from piply.operations.sources import SourceStatus
from piply.operations.status import ControllerStatus, Status, show


@click.command()
@output_option
@with_target()
def status(target: Target, output: str | None) -> None:
    """Show the controller, what is deployed, what is wrong and what is running."""
    found = target.call(show)
    if print_data(found, output):
        return
    for label, text in _facts(found):
        click.echo(f"{label + ':':<12}{plain(text)}")
    for trouble in found["troubles"]:
        heading = f"{plain(trouble['subject'])}: {trouble['reason']}, {relative(trouble['since'])}"
        click.secho(f"\n{heading}", fg="red", bold=True)
        click.echo("\n".join(f"  {plain(line)}" for line in trouble["message"].splitlines()))
    if found["failures"]:
        click.secho("\nFailing:", fg="red", bold=True)
    for run in found["failures"]:
        click.echo(
            "  "
            + plain(f"{run['pipeline_id']}, run {run['id']} {relative(run['ended_at'])}: {run['reason']}")
        )


def _facts(found: Status) -> Iterator[tuple[str, str]]:
    yield "Controller", _controller(found["controller"])
    yield "State", f"{found['state']}, at revision {found['revision']}"
    for source in found["sources"]:
        yield "Source", _source(source)
    if found["controller"]["started_at"] and found["controller"]["running"] and not found["sources"]:
        yield "Source", "none: the controller was started without -f or --git"
    yield "Pipelines", f"{found['pipelines']} ({found['paused']} paused, {found['failing']} failing)"
    yield "Runs", f"{found['running']} running, {found['queued']} queued"
    slots = [f"{use['used']}/{use['size']} in {use['kind']} {use['name']}" for use in found["limits"][1:]]
    yield "Tasks", ", ".join(["{used}/{size} running".format_map(found["limits"][0]), *slots])
    for queue in found["queues"]:
        names = [
            each["name"] + ("" if each["state"] == "ready" else f" ({each['state']})")
            for each in found["workers"]
            if each["queue"] == queue["name"]
        ]
        use = "{name}: {running}/{slots} running, {waiting} waiting".format_map(queue)
        yield "Queue", f"{use}, {'on ' + ', '.join(names) if names else 'NO WORKERS'}"
    if upcoming := found["upcoming"][:3]:
        yield "Next", ", ".join(f"{fire['pipeline_id']} {relative(fire['time'])}" for fire in upcoming)


def _source(source: SourceStatus) -> str:
    def at(commit: str | None, time: str | None) -> str:
        return f"{f' of commit {commit[:10]}' if commit else ''} {relative(time)}"

    name = source["name"] + (f" ({source['ref']})" if source["ref"] else "")
    applied = "nothing applied yet"
    if source["applied_at"]:
        when = at(source["applied_commit"], source["applied_at"])
        applied = f"applied revision {source['applied_revision']}{when}"
    attempted = f"; last attempt{at(source['attempted_commit'], source['attempted_at'])} FAILED"
    return f"{name}: {applied}{attempted if source['error'] else ''}"


def _controller(controller: ControllerStatus) -> str:
    beat = relative(controller["heartbeat_at"])
    if not controller["running"]:
        return f"not running{f' (last seen {beat})' if beat else ''}; `piply start` starts it"
    if not controller["started_at"]:
        return f"starting (pid {controller['pid']})"
    state = (
        "stopping" if controller["stopping"] else "running" if controller["responsive"] else "NOT RESPONDING"
    )
    return ", ".join(
        filter(None, [f"{state} (pid {controller['pid']})", f"heartbeat {beat}", controller["url"]])
    )
