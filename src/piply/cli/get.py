"""`get` and `events`."""

import time
from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import click

from piply.cli.kinds import kind_and_name
from piply.cli.output import ROWS, output_option, print_data, print_list, relative, selector_option
from piply.cli.target import Target, with_target
from piply.errors import NotFoundError, did_you_mean

_WATCH_INTERVAL = 0.5

watch_option = click.option("-w", "--watch", is_flag=True, help="Then keep printing what changes.")


class Query(NamedTuple):
    target: Target
    kind: str
    name: str | None
    selector: str | None
    as_data: bool


class Listing(NamedTuple):
    fetch: Callable[[Query], list[Any]]
    print: Callable[[list[Any], str | None], None]


def _declared(query: Query) -> Listing:
    from piply.operations import resources

    columns = {
        "NAME": lambda each: each["metadata"]["name"],
        "GENERATION": lambda each: each["metadata"]["generation"],
        "FILE": lambda each: "{file}:{line}".format_map(each["status"]),
    }
    prefix = "pipeline" if query.kind == "deployment" else query.kind
    kind: Any = query.kind
    return Listing(
        lambda query: query.target.call(resources.search, kind, query.name, query.selector),
        partial(
            print_list,
            name=lambda each: f"{prefix}/{each['metadata']['name']}",
            columns=columns,
            wide={"LABELS": lambda each: ",".join(map("=".join, each["metadata"]["labels"].items()))},
            empty=f"No {query.kind}s found.",
        ),
    )


def _pipelines(query: Query) -> Listing:
    from piply.cli.pipelines import print_pipelines
    from piply.operations import pipelines

    def fetch(query: Query) -> list[Any]:
        found = query.target.call(pipelines.search, query.selector)
        return _named([each for each in found if query.kind == "pipeline" or each["template"]], query)

    return _declared(query) if query.as_data else Listing(fetch, print_pipelines)


def _runs(query: Query) -> Listing:
    from piply.cli.runs import print_runs
    from piply.operations import runs

    def fetch(query: Query) -> list[Any]:
        if query.name:
            return [query.target.call(runs.show, query.name)]
        return query.target.call(runs.search, selector=query.selector)

    return Listing(fetch, print_runs)


def _sensors(query: Query) -> Listing:
    from piply.operations import pipelines, sensors

    def fetch(query: Query) -> list[Any]:
        owners = {each["id"] for each in query.target.call(pipelines.search, query.selector)}
        found = [each for each in query.target.call(sensors.search) if each["pipeline_id"] in owners]
        return _named(found, query, lambda each: f"{each['pipeline_id']}/{each['id']}")

    return Listing(fetch, _print_sensors)


def _print_sensors(found: list[Any], output: str | None) -> None:
    print_list(
        found,
        output,
        name=lambda each: f"sensor/{each['pipeline_id']}/{each['id']}",
        columns={
            "NAME": lambda each: f"{each['pipeline_id']}/{each['id']}",
            "TYPE": lambda each: each["type"],
            "STATUS": lambda each: each["status"],
            "FIRED": lambda each: relative(each["fired_at"]),
            "ERROR": lambda each: each["error"],
        },
        wide={"CURSOR": lambda each: each["cursor"], "BASELINE": lambda each: each["baseline_at"]},
        empty="No sensors found.",
    )


def _workers(query: Query) -> Listing:
    from piply.operations import workers

    columns = {name.upper(): itemgetter(name) for name in ("name", "queue", "state", "running", "slots")}
    return Listing(
        lambda query: _named(query.target.call(workers.search), query, itemgetter("name")),
        partial(
            print_list,
            name=lambda each: f"worker/{each['name']}",
            columns={**columns, "STARTED": lambda each: relative(each["started_at"])},
            wide={"HOST": itemgetter("host"), "VERSION": itemgetter("version")},
            empty="No workers found.",
        ),
    )


def _events(query: Query) -> Listing:
    from piply.operations import events

    return Listing(lambda query: query.target.call(events.search, query.name)[::-1], _print_events)


def _print_events(found: list[Any], output: str | None) -> None:
    print_list(
        found,
        output,
        name=lambda each: f"event/{each['number']}",
        columns={
            "WHEN": lambda each: each["time"] if output == "wide" else relative(each["time"]),
            "TYPE": lambda each: each["type"],
            "REASON": lambda each: each["reason"],
            "SUBJECT": lambda each: each["subject"],
            "MESSAGE": lambda each: each["message"],
        },
        empty="No events found.",
    )


KINDS: dict[str, Callable[[Query], Listing]] = {
    "pipeline": _pipelines,
    "deployment": _pipelines,
    "template": _declared,
    "workspace": _declared,
    "sensor": _sensors,
    "run": _runs,
    "worker": _workers,
    "event": _events,
}


def _named(items: list[Any], query: Query, name: Callable[[Any], str] = lambda each: each["id"]) -> list[Any]:
    if query.name is None:
        return items
    if found := [each for each in items if query.name in (name(each), each["id"])]:
        return found
    raise NotFoundError(
        f"no {query.kind} is named '{query.name}'.{did_you_mean(query.name, map(name, items))}"
    )


@click.command()
@click.argument("kind")
@click.argument("name", required=False)
@selector_option
@watch_option
@output_option
@with_target()
def get(
    target: Target, kind: str, name: str | None, selector: str | None, watch: bool, output: str | None
) -> None:
    """List pipelines, deployments, templates, workspaces, sensors, runs or workers, or show one by NAME."""
    query = Query(target, *kind_and_name(kind, name, KINDS), selector, output in ("json", "yaml"))
    if not watch:
        target.preview_config()
    listing = KINDS[query.kind](query)
    found = listing.fetch(query)
    if not (query.name and query.kind != "event" and len(found) == 1 and print_data(found[0], output)):
        listing.print(found, output)
    if watch:
        _watch(found, lambda: listing.fetch(query), partial(_print_change, listing.print, output))


@click.command()
@click.argument("subject", metavar="[KIND/NAME]", required=False)
@click.option("--for", "about", metavar="KIND/NAME", help="The same as the argument.")
@click.option(
    "--limit", type=click.IntRange(1), default=50, show_default=True, help="How many of the newest."
)
@watch_option
@output_option
@with_target()
def events(
    target: Target, subject: str | None, about: str | None, limit: int, watch: bool, output: str | None
) -> None:
    """List what has happened, oldest first."""
    from piply.operations.events import search

    subject = subject or about
    if subject:
        kind, slash, name = subject.partition("/")
        subject = f"{'pipeline' if kind == 'deployment' else kind}/{name}" if slash else f"pipeline/{subject}"
    found = target.call(search, subject, limit=limit)[::-1]
    _print_events(found, output)
    if watch:
        newest = found[-1]["number"] if found else 0

        def later() -> list[Any]:
            return [
                each for each in target.call(search, subject, limit=10_000)[::-1] if each["number"] > newest
            ]

        _watch([], later, partial(_print_change, _print_events, output))


def _watch(shown: list[Any], fetch: Callable[[], list[Any]], show: Callable[[list[Any]], None]) -> None:
    while True:
        time.sleep(_WATCH_INTERVAL)
        before = set(map(repr, shown))
        shown = fetch()
        if changed := [each for each in shown if repr(each) not in before]:
            show(changed)


def _print_change(
    print_: Callable[[list[Any], str | None], None], output: str | None, changed: list[Any]
) -> None:
    if output == "yaml":
        click.echo("---")
    print_(changed, output or ROWS)
