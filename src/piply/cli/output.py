"""Results on standard output: tables for people, JSON and YAML for programs."""

import json
import os
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import click

from piply.operations.times import epoch
from piply.operations.times import span as span

Item = TypeVar("Item")
Columns = Mapping[str, Callable[[Item], object]]

ROWS = "rows"
"""The format of a table that goes on under an earlier heading."""

_NARROWEST = 30

COLOURS = {
    "success": "green",
    "up_to_date": "green",
    "running": "cyan",
    "failed": "red",
    "interrupted": "red",
    "cancelled": "yellow",
    "skipped": "yellow",
    "paused": "yellow",
}
# Text from tasks and manifests must not steer the terminal or break a row.
_CONTROLS = dict.fromkeys([*range(32), *range(127, 160)], " ")

output_option = click.option(
    "-o", "--output", type=click.Choice(["json", "yaml", "name", "wide"]), help="The output's format."
)
data_option = click.option("-o", "--output", type=click.Choice(["json", "yaml"]), help="The output's format.")
selector_option = click.option(
    "-l", "--selector", metavar="LABELS", help="As in kubectl: team=billing,!draft"
)


def note(message: str) -> None:
    """Say something beside the result."""
    click.echo(message, err=True)


def print_data(data: object, output: str | None) -> bool:
    """Print JSON or YAML if that was asked for, and say whether it was."""
    if output == "json":
        click.echo(json.dumps(data, indent=2, ensure_ascii=False))
    elif output == "yaml":
        import yaml

        plain = json.loads(json.dumps(data))  # shared parts would come out as anchors
        click.echo(yaml.dump(plain, Dumper=yaml.CSafeDumper, sort_keys=False, allow_unicode=True), nl=False)
    return output in ("json", "yaml")


def print_list(
    items: Sequence[Item],
    output: str | None,
    *,
    name: Callable[[Item], str],
    columns: Columns[Item],
    wide: Columns[Item] | None = None,
    empty: str,
) -> None:
    if print_data(items, output):
        return
    if not items:
        note(empty)
    elif output == "name":
        click.echo("\n".join(map(name, items)))
    else:
        print_table(
            items, {**columns, **(wide or {})} if output == "wide" else columns, heading=output != ROWS
        )


def print_table(
    items: Iterable[Item], columns: Columns[Item], *, indent: str = "", heading: bool = True
) -> None:
    rows = [list(columns), *([plain(cell(item)) for cell in columns.values()] for item in items)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    if sys.stdout.isatty():
        _fold_last_column(rows, widths, len(indent))
    lines = (
        "   ".join(
            coloured(text) + " " * (width - len(text)) for text, width in zip(row, widths, strict=True)
        )
        for row in rows[0 if heading else 1 :]
    )
    click.echo("\n".join(indent + line.rstrip() for line in lines))


def _fold_last_column(rows: list[list[str]], widths: list[int], indent: int) -> None:
    """Long text goes on under its column, or under its row where that is narrow."""
    import textwrap

    edge = os.get_terminal_size(sys.stdout.fileno()).columns
    start = indent + sum(widths[:-1]) + 3 * len(widths[:-1])
    for row in rows[1:]:
        if edge > _NARROWEST and start + len(row[-1]) > edge:
            # A single word, such as a path, stays whole for copying.
            needed = max([_NARROWEST, *map(len, row[-1].split())])
            margin = start if edge - start >= needed else indent + 4
            lines = textwrap.wrap(row[-1], edge - margin, break_long_words=False, break_on_hyphens=False)
            row[-1] = f"\n{'':{margin}}".join(lines if margin == start else ["", *lines])


def plain(value: Any) -> str:
    """One harmless line."""
    text = "-" if value is None or value == "" else str(value)
    return text if text.isprintable() else text.translate(_CONTROLS)


def coloured(status: str) -> str:
    return click.style(status, fg=COLOURS[status]) if status in COLOURS else status


def relative(instant: str | None) -> str | None:
    if instant is None:
        return None
    ahead = round(epoch(instant) - time.time())
    return "now" if ahead == 0 else f"in {span(ahead)}" if ahead > 0 else f"{span(-ahead)} ago"
