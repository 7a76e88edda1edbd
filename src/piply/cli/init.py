"""`init`."""

import shlex
from pathlib import Path

import click

from piply.cli.output import note
from piply.cli.target import Target, with_target
from piply.errors import ConflictError

_STARTER = Path(__file__).with_name("starter")


@click.command()
@click.argument("directory", default=".", type=click.Path(file_okay=False, path_type=Path))
@click.option("--force", is_flag=True, help="Overwrite files that are in the way.")
@with_target()
def init(_: Target, directory: Path, force: bool) -> None:
    """Write a small working project."""
    files = {
        directory / source.relative_to(_STARTER): source
        for source in sorted(_STARTER.rglob("*"))
        if source.suffix in (".yaml", ".py")
    }
    if not force and (existing := [str(path) for path in files if path.exists()]):
        raise ConflictError(
            f"nothing was written, since it would replace {', '.join(existing)}. --force does."
        )
    for path, source in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(source.read_bytes())
        click.echo(f"{path} created")
    enter = "" if directory == Path() else f"cd {shlex.quote(str(directory))} && "
    note(f"\nNext: {enter}piply run extract_flow")
