"""A manifest as YAML that the reader takes back unchanged."""

import re
from typing import Any

import yaml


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
