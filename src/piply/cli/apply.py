"""`piply validate` and `piply apply`, and the apply that other commands begin with."""

from collections.abc import Sequence
from pathlib import Path

import click

from piply.cli.output import note, print_data
from piply.cli.target import Target, paths_option, with_target
from piply.errors import InputError
from piply.manifest.limits import MAX_BYTES
from piply.operations import apply as operations
from piply.operations.applying.proposal import Options
from piply.operations.applying.snapshot import STREAM, Snapshot, read_paths
from piply.operations.project import Project
from piply.store import locks
from piply.store.folder import StateFolder


def read(target: Target, folder: StateFolder) -> Snapshot:
    """What -f and --config name."""
    if not target.paths:
        if not target.config:
            raise click.UsageError("Name the manifests with -f PATH; there is no piply.yaml here.")
        return read_paths(folder, [target.config], single_file=True)
    stdin = click.get_binary_stream("stdin").read(MAX_BYTES + 1) if STREAM in target.paths else b""
    return read_paths(folder, [*filter(None, [target.config]), *target.paths], stdin=stdin)


@click.command()
@paths_option
@with_target()
def validate(target: Target, paths: Sequence[str]) -> None:
    """Check manifests. It needs no state and writes nothing."""
    target.server = None
    project = target.project.rehearsal()
    proposal = operations.plan(project, read(target, project.folder))
    if not proposal.declared:
        raise InputError(f"there are no manifests in {proposal.snapshot.label}.")
    click.echo(f"valid: {len(proposal.declared)} resources")


@click.command()
@paths_option
@click.option("--prune/--no-prune", default=True, help="Remove what the path no longer declares.")
@click.option("--force", is_flag=True, help="Accept an empty path or a large prune.")
@click.option("--take-over", is_flag=True, help="Move resources here from another source.")
@click.option("--if-revision", type=int, metavar="N", help="Apply only onto this revision.")
@click.option("--dry-run", is_flag=True, help="Say what would happen, and write nothing.")
@click.option("-o", "--output", type=click.Choice(["json", "yaml"]), help="The output's format.")
@with_target()
def apply(target: Target, paths, prune, force, take_over, if_revision, dry_run, output) -> None:
    """Make the recorded state of each path equal to it, whole or not at all."""
    project = target.project
    snapshot = read(target, project.folder)
    applied = _apply(project, snapshot, Options(prune, force, take_over, if_revision), dry_run=dry_run)
    if not print_data(applied, output):
        click.echo("\n".join(f"{each['resource']} {each['action']}" for each in applied["resources"]))
    if not dry_run and not locks.holder(project.folder, locks.CONTROLLER):
        note("No controller is running, so schedules and sensors wait for `piply start`.")


def apply_quietly(project: Project, config: Path, *, silent: bool = False) -> None:
    """Apply a single-file workspace, and mention only what changed, on standard error."""
    snapshot = read_paths(project.folder, [config], single_file=True)
    applied = _apply(project, snapshot, Options(implicit=True))
    lines = [
        f"{each['resource']} {each['action']}"
        for each in applied["resources"]
        if each["action"] != "unchanged"
    ]
    if lines and not silent:
        note("\n".join(lines))


def _apply(
    project: Project, snapshot: Snapshot, options: Options, *, dry_run: bool = False
) -> operations.Applied:
    existed = project.folder.exists()
    applied = operations.apply_snapshot(project, snapshot, options, dry_run=dry_run)
    if not existed and project.folder.exists():
        note(f"Created the state folder {project.folder.path}")
    return applied
