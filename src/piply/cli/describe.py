"""`describe` and `explain`."""

import textwrap
from collections.abc import Mapping
from operator import itemgetter
from typing import Any

import click

from piply.cli.kinds import kind_and_name
from piply.cli.output import Columns, output_option, plain, print_data, print_table, relative, span
from piply.cli.target import Target, with_target
from piply.operations import describing, runs
from piply.operations.times import epoch, iso

_KINDS = ("pipeline", "deployment", "template", "workspace", "sensor", "run")
_TITLES = {"id": "ID", "pipeline_id": "Pipeline", "tenant_id": "Tenant", "duration_s": "Took"}
_EMPTY: tuple[object, ...] = (None, "", [], {})


def _keys(*names: str) -> Columns[Any]:
    return {name.upper(): itemgetter(name) for name in names}


def _ago(name: str) -> Columns[Any]:
    return {"WHEN": lambda each: relative(each[name])}


_TOOK: Columns[Any] = {"TOOK": lambda each: span(each["duration_s"])}
_RUN: Columns[Any] = {**_keys("id", "status", "trigger"), **_ago("created_at"), **_TOOK, **_keys("reason")}
_TABLES: dict[str, Columns[Any]] = {
    "conditions": _keys("type", "status", "reason", "message"),
    "variables": _keys("name", "value", "source"),
    "sensors": {**_keys("id", "type", "status", "cursor"), **_ago("fired_at"), **_keys("error")},
    "missed_slots": _keys("first", "last", "count", "reason"),
    "runs": _RUN,
    "followers": {"PIPELINE": itemgetter("pipeline_id"), **_RUN},
    "tasks": {**_keys("id", "status", "priority", "attempt"), **_TOOK, **_keys("reason")},
    "events": {**_ago("time"), **_keys("type", "reason", "message")},
}


@click.command()
@click.argument("kind", metavar="KIND/NAME")
@click.argument("name", required=False, metavar="")
@output_option
@with_target()
def describe(target: Target, kind: str, name: str | None, output: str | None) -> None:
    """Show a resource or a run in full: its conditions, values, events, and why it is not running."""
    found: Any
    if not name and "/" not in kind and kind.lower().removesuffix("s") not in _KINDS:
        kind = f"pipeline/{kind}"
    found, name = kind_and_name(kind, name, _KINDS)
    if name is None:
        raise click.UsageError(f"Name one, as in {found}/NAME. `piply get {found}s` lists them.")
    target.preview_config()
    facts = target.call(runs.show, name) if found == "run" else target.call(describing.describe, found, name)
    if not print_data(facts, output):
        _print_facts(facts)


def _print_facts(facts: Mapping[str, Any]) -> None:
    titles = {
        name: f"{_TITLES.get(name) or name.replace('_', ' ').capitalize()}:"
        for name, value in facts.items()
        if value not in _EMPTY
    }
    width = max(map(len, titles.values())) + 2
    for name in [name for name in titles if name not in _TABLES]:
        click.echo(f"{titles[name]:<{width}}{plain(_fact(name, facts[name]))}")
    for name in [name for name in titles if name in _TABLES]:
        click.secho(f"\n{titles[name]}", bold=True)
        print_table(facts[name], _TABLES[name], indent="  ")


def _fact(name: str, value: Any) -> object:
    if name == "duration_s":
        return span(value)
    if name.endswith(("_at", "_time", "_fire")):
        return f"{iso(int(epoch(value)))} ({relative(value)})"
    return _one_line(value)


def _one_line(value: object) -> object:
    if isinstance(value, dict):
        return ", ".join(f"{key}={_one_line(item)}" for key, item in value.items())
    return ", ".join(map(str, value)) if isinstance(value, list) else value


@click.command()
@click.argument("path", metavar="[FIELD.PATH]", default="pipeline.spec")
@output_option
@with_target()
def explain(_: Target, path: str, output: str | None) -> None:
    """Document a manifest key, such as tasks.retry or workspace.secrets."""
    from piply.manifest.explain import explain

    found = explain(path)
    if print_data(found, output):
        return
    _print_key(found["path"], found, "")
    for field in found["fields"]:
        click.echo()
        _print_key(field["name"], field, "  ")


def _print_key(name: str, key: Mapping[str, Any], indent: str) -> None:
    notes = [
        key["type"],
        key["required"] and "required",
        key["default"] is not None and f"default {key['default']}",
    ]
    click.echo(f"{indent}{click.style(name, bold=True)}  <{'; '.join(note for note in notes if note)}>")
    click.echo(textwrap.indent(textwrap.fill(key["description"], 90), f"{indent}  "))
