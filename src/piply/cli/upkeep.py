"""`cleanup`, `backup` and `restore`."""

import time
from pathlib import Path

import click

from piply.cli.output import note, output_option, print_data
from piply.cli.target import Target, with_target
from piply.operations import backup as archives
from piply.operations import cleanup as removal


@click.command()
@click.option("--older-than", metavar="AGE", help="Remove runs that ended longer ago, such as 30d.")
@click.option("--keep-last", type=click.IntRange(0), metavar="N", help="Keep each pipeline's newest N runs.")
@click.option("--dry-run", is_flag=True, help="Only count.")
@output_option
@with_target()
def cleanup(
    target: Target, older_than: str | None, keep_last: int | None, dry_run: bool, output: str | None
) -> None:
    """Remove old runs with their logs and artifacts, unless a remaining run needs them."""
    cleaned = target.call(removal.cleanup, older_than, keep_last, dry_run)
    if not print_data(cleaned, output):
        runs = f"{cleaned['runs']:,} run{'s' * (cleaned['runs'] != 1)}"
        verb = "Would remove" if dry_run else "Removed"
        click.echo(f"{verb} {runs} and {cleaned['bytes'] / 1e6:,.1f} MB of files.")


@click.command()
@click.argument("given", metavar="[ARCHIVE]", default=".", type=click.Path())
@with_target()
def backup(target: Target, given: str) -> None:
    """Write the state, with logs and artifacts, to ARCHIVE: a new .tar.gz, or a folder for one."""
    archive = Path(given)
    if given.endswith("/") or archive.is_dir():
        archive /= time.strftime("piply-%Y%m%dT%H%M%SZ.tar.gz", time.gmtime())
    archives.backup(target.project, archive)
    click.echo(archive)


@click.command()
@click.argument("archive", type=click.Path(dir_okay=False, path_type=Path))
@with_target()
def restore(target: Target, archive: Path) -> None:
    """Replace the state with a backup. The controller must be stopped."""
    aside = archives.restore(target.project, archive)
    click.echo(f"Restored {target.project.folder.path} from {archive}.")
    if aside:
        note(f"What it replaced is in {aside}; delete that when you are sure.")
