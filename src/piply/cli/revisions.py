"""`piply history`, `rollback` and `delete`."""

from collections.abc import Sequence

import click

from piply.cli import effects
from piply.cli.apply import dry_run_option, print_applied
from piply.cli.output import data_option, note, output_option, plain, print_data, print_list, relative
from piply.cli.target import Target, with_target
from piply.operations import revisions as operations
from piply.operations.revisions import Revision, RevisionDetail

_revision_argument = click.argument("revision", metavar="[REV]", type=click.IntRange(0), required=False)


@click.command()
@_revision_argument
@click.option("--limit", type=click.IntRange(1), default=50, show_default=True, help="How many to list.")
@output_option
@with_target()
def history(target: Target, revision: int | None, limit: int, output: str | None) -> None:
    """List revisions, newest first, or show what revision REV changed."""
    if revision is not None:
        _print_revision(target.call(operations.show, revision), output)
        return
    print_list(
        target.call(operations.history, limit),
        output,
        name=lambda each: f"revision/{each['number']}",
        columns={
            "REV": lambda each: each["number"],
            "APPLIED": lambda each: relative(each["time"]),
            "AUTHOR": _author,
            "CHANGES": lambda each: each["summary"],
            "FROM": _origin,
        },
        wide={
            "SOURCE": lambda each: each["source"],
            "COMMIT AUTHOR": lambda each: each["commit_author"],
            "TIME": lambda each: each["time"],
        },
        empty="Nothing is applied yet.",
    )


def _author(revision: Revision) -> str:
    author = (revision["source"].startswith("git:") and revision["commit_author"]) or revision["author"]
    return author.partition(" <")[0]


def _origin(revision: Revision) -> str:
    """A git source's URL is the same in every row, so its commit stands for it."""
    source = revision["source"]
    if not revision["commit"]:
        return source
    commit = f"{revision['commit'][:10]} {revision['commit_subject']}"
    return commit if source.startswith("git:") else f"{source} at {commit}"


def _print_revision(revision: RevisionDetail, output: str | None) -> None:
    if print_data(revision, output):
        return
    click.echo(plain("Revision {number}, {time}, by {author} ({source})".format_map(revision)))
    if revision["commit"]:
        click.echo(plain("Commit {commit}, by {commit_author}: {commit_subject}".format_map(revision)))
    click.echo(
        "\n" + (effects.as_text(revision["changes"]) if revision["changes"] else "No manifest changed.")
    )


@click.command()
@_revision_argument
@dry_run_option
@data_option
@with_target()
def rollback(target: Target, revision: int | None, dry_run: bool, output: str | None) -> None:
    """Bring back the resources of revision REV, by default the one before, as a new revision."""
    applied = target.call(operations.rollback, revision, dry_run)
    print_applied(applied, output)
    if not applied["changed"]:
        note("Nothing changed: the state is already as it was then.")
    elif not dry_run:
        note(f"This is revision {applied['revision']}. No file was edited, so applying them again undoes it.")


@click.command()
@click.argument("resources", metavar="KIND/NAME...", nargs=-1, required=True)
@dry_run_option
@data_option
@with_target()
def delete(target: Target, resources: Sequence[str], dry_run: bool, output: str | None) -> None:
    """Prune resources. A pipeline keeps its history, and its running runs finish."""
    kind, *names = resources
    if names and "/" not in "".join(resources) and operations.prefix_of(kind):
        resources = [f"{kind}/{name}" for name in names]
    print_applied(target.call(operations.delete, list(resources), dry_run), output)
    if not dry_run:
        note("No file was edited: remove the manifest too, or the next apply brings it back.")
