"""A diff for people: on a terminal, or as a pull-request comment."""

import re
from collections.abc import Sequence

import click

from piply.cli.output import plain
from piply.plan.diff import Effect
from piply.plan.diff_lines import Line, summary, tell

_LONGEST_COMMENT = 60_000  # GitHub refuses a comment of more than 65,536 characters.
_COLOURS = {"+": "green", "-": "red", "~": "yellow", "!": "magenta"}


def as_text(effects: Sequence[Effect], base: str | None = None) -> str:
    lines = (
        click.style(_spelled(line), fg=_COLOURS.get(line.sign), bold=line.is_heading or None)
        for line in tell(effects)
    )
    return "\n".join([*lines, summary(effects) + (f", against {plain(base)}." if base else ".")])


def as_markdown(effects: Sequence[Effect], base: str, warnings: Sequence[str]) -> str:
    """All that a user wrote goes into one code block, where it cannot become markup or mention anyone."""
    lines = [*(f"! {plain(warning)}" for warning in warnings), *map(_spelled, tell(effects))]
    body = "\n".join([f"# against {plain(base)}", "", *lines]).rstrip()
    is_cut = len(body) > _LONGEST_COMMENT
    body = body[:_LONGEST_COMMENT].rpartition("\n")[0] if is_cut else body
    # Only a line of backticks alone could end the block, and every line starts with a sign or an indent.
    fence = "`" * max(3, min(80, 1 + max(map(len, re.findall("`+", body)), default=0)))
    ending = "\n\nThis is too long to show whole: run `piply diff` for the rest." if is_cut else ""
    return f"### piply: {summary(effects)}\n\n{fence}diff\n{body}\n{fence}{ending}"


def _spelled(line: Line) -> str:
    text = line.text and plain(line.text)
    return f"{line.sign} {text}" if line.is_heading else f"{line.sign}   {text}".rstrip()
