"""`piply export`."""

import re
from typing import Any

import click
import yaml

from piply.cli.apply import data_option
from piply.cli.output import note, print_data
from piply.cli.target import Target, with_target
from piply.operations import export as operations
from piply.plan.redact import HIDDEN, hidden_places


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.Node:
        # PyYAML follows YAML 1.1, and would leave `1e3` unquoted, which piply reads as a number.
        style = "|" if "\n" in text else "'" if re.fullmatch(r"-?[\d.]+[eE][-+]?\d+", text) else None
        return self.represent_scalar("tag:yaml.org,2002:str", str(text), style)


_Dumper.add_multi_representer(str, _Dumper.represent_text)
_Dumper.add_representer(str, _Dumper.represent_text)


def as_yaml(manifest: dict[str, Any]) -> str:
    return yaml.dump(
        manifest, Dumper=_Dumper, sort_keys=False, allow_unicode=True, explicit_start=True, width=-1
    )


@click.command()
@click.option("--reveal", is_flag=True, help="Print credentials that were written into manifests.")
@data_option
@with_target()
def export(target: Target, reveal: bool, output: str | None) -> None:
    """Print every resource as a manifest. The output applies as unchanged."""
    target.preview_config()
    manifests = target.call(operations.reveal if reveal else operations.export)
    if output != "json" or not print_data(manifests, output):
        click.echo("".join(map(as_yaml, manifests)), nl=False, color=True)
    if not manifests:
        note("Nothing is applied yet.")
    elif not reveal and any(hidden_places(manifests)):
        note(f"Credentials are replaced with {HIDDEN}. To replace your manifests with these, use --reveal.")
