"""`piply validate` and `piply apply`, and the apply that other commands begin with."""

import sys
from collections.abc import Sequence
from pathlib import Path

import click

from piply.cli.output import data_option, note, print_data
from piply.cli.target import Target, paths_option, with_target
from piply.errors import InputError
from piply.manifest.limits import MAX_BYTES
from piply.operations import apply as operations
from piply.operations.apply import Applied, Outcome
from piply.operations.applying.proposal import Options
from piply.operations.applying.snapshot import STREAM, Snapshot, read_paths
from piply.operations.project import Project
from piply.store import locks
from piply.store.folder import FOLDER_NAME, StateFolder

prune_option = click.option(
    "--prune/--no-prune", default=True, help="Remove what a path no longer declares.  [default: prune]"
)
take_over_option = click.option("--take-over", is_flag=True, help="Move resources here from another source.")
source_option = click.option(
    "--source", metavar="NAME", help="With --server: whose resources these are. Without it nothing is pruned."
)
dry_run_option = click.option("--dry-run", is_flag=True, help="Say what would happen, and write nothing.")


@click.command()
@paths_option
@with_target()
def validate(target: Target, paths: Sequence[str]) -> None:
    """Check manifests. It needs no state and writes nothing."""
    target.server = None
    proposal = operations.plan(target.project.rehearsal(), read(target))
    if not (count := len(proposal.declared)):
        raise InputError(f"there are no manifests in {proposal.snapshot.label}.")
    click.echo(f"{count:,} resource{' is' if count == 1 else 's are'} valid")


@click.command()
@paths_option
@prune_option
@click.option("--force", is_flag=True, help="Accept an empty path or a large prune.")
@take_over_option
@click.option("--if-revision", type=click.IntRange(0), metavar="N", help="Apply only onto this revision.")
@source_option
@dry_run_option
@data_option
@with_target()
def apply(
    target: Target,
    paths: Sequence[str],
    prune: bool,
    force: bool,
    take_over: bool,
    if_revision: int | None,
    source: str | None,
    dry_run: bool,
    output: str | None,
) -> None:
    """Make the recorded state of each path equal to it, whole or not at all."""
    snapshot = read(target, source)
    if target.server:
        from piply.operations.applying.upload import uploaded

        with uploaded(snapshot) as body:
            applied = target.call(
                operations.apply, body, source, prune, force, take_over, if_revision, dry_run
            )
    else:
        applied = _apply(target.project, snapshot, Options(prune, force, take_over, if_revision), dry_run)
    print_applied(applied, output)
    if not (target.server or dry_run or locks.holder(target.project.folder, locks.CONTROLLER)):
        note("There is no controller running: schedules and sensors wait for `piply start`.")


def apply_quietly(project: Project, config: Path, *, silent: bool = False) -> None:
    """Apply a single-file workspace, and mention only what changed, on standard error."""
    snapshot = read_paths(project.folder, [config], single_file=True)
    applied = _apply(project, snapshot, Options(implicit=True))
    changes = [outcome for outcome in applied["resources"] if outcome["action"] != "unchanged"]
    if changes and not silent:
        note(_lines(changes))


def read(target: Target, source: str | None = None) -> Snapshot:
    """The manifests that -f and --config name."""
    if source is not None and not (source and target.server):
        raise click.UsageError("--source takes a name, and goes with --server. Here each path is a source.")
    folder = StateFolder(Path(FOLDER_NAME)) if target.server else target.project.folder
    if not target.paths:
        if not target.config:
            raise click.UsageError("Name the manifests with -f PATH; there is no piply.yaml here.")
        return read_paths(folder, [target.config], single_file=True)
    if "" in target.paths:
        raise click.UsageError("-f was given an empty path. Use '.' for this folder.")
    stdin = sys.stdin.buffer.read(MAX_BYTES + 1) if STREAM in target.paths else b""
    return read_paths(folder, [*filter(None, [target.config]), *target.paths], stdin=stdin)


def print_applied(applied: Applied, output: str | None) -> None:
    if not print_data(applied, output) and applied["resources"]:
        click.echo(_lines(applied["resources"], " (dry run)" if applied["dry_run"] else ""))


def _lines(outcomes: Sequence[Outcome], suffix: str = "") -> str:
    return "\n".join(f"{outcome['resource']} {outcome['action']}{suffix}" for outcome in outcomes)


def _apply(project: Project, snapshot: Snapshot, options: Options, dry_run: bool = False) -> Applied:
    existed = project.folder.exists()
    applied = operations.apply_snapshot(project, snapshot, options, dry_run=dry_run)
    if not existed and project.folder.exists():
        note(f"Created a new state folder: {project.folder.path}")
    return applied
