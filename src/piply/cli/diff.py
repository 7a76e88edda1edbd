"""`piply diff`."""

import os
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import click

from piply.cli import effects
from piply.cli.apply import prune_option, read, source_option, take_over_option
from piply.cli.output import note, print_data
from piply.cli.target import Target, paths_option, with_target
from piply.errors import PiplyError
from piply.operations import diff as operations
from piply.operations.applying.proposal import Options
from piply.operations.diff import Diff


@click.command()
@paths_option
@click.option("--against", metavar="REF", help="Compare with the paths at a git ref. Needs no state.")
@prune_option
@take_over_option
@source_option
@click.option("-o", "--output", type=click.Choice(["json", "yaml", "markdown"]), help="The output's format.")
@with_target(error_exit=2)
def diff(
    target: Target,
    paths: Sequence[str],
    against: str | None,
    prune: bool,
    take_over: bool,
    source: str | None,
    output: str | None,
) -> None:
    """Show what `apply` would do. Exits 0 for no change, 1 for changes and 2 for any error."""
    with _never_exiting_1():
        found = _compare(target, against, source, Options(prune, take_over=take_over))
        _print(found, output, against)
    raise SystemExit(int(found["changed"]))


@contextmanager
def _never_exiting_1() -> Iterator[None]:
    """Python and click end an interrupt or a crash with 1, which a CI job would take for changes."""
    try:
        yield
    except (BrokenPipeError, KeyboardInterrupt):
        raise SystemExit(2) from None
    except (click.UsageError, PiplyError, OSError):
        raise
    except Exception:
        traceback.print_exc()
        raise SystemExit(2) from None


def _compare(target: Target, against: str | None, source: str | None, options: Options) -> Diff:
    if against is not None:
        target.server = None
        return operations.diff_against(target.project, read(target), against, options)
    snapshot = read(target, source)
    if not target.server:
        return operations.diff_snapshot(target.project, snapshot, options)
    from piply.operations.applying.upload import uploaded

    with uploaded(snapshot) as body:
        return target.call(operations.diff, body, source, options.prune, options.take_over)


def _print(found: Diff, output: str | None, against: str | None) -> None:
    base = against or f"revision {found['revision']}"
    if output == "markdown":
        click.echo(effects.as_markdown(found["changes"], base, found["warnings"]))
    elif not print_data(found, output):
        if found["changed"]:
            click.echo(
                effects.as_text(found["changes"], base), color=False if os.environ.get("NO_COLOR") else None
            )
        else:
            note(f"No changes against {base}.")
        for warning in found["warnings"]:
            note(f"{click.style('warning:', fg='yellow', bold=True)} {warning}")
