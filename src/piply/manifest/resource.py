"""What the reader hands on. Plain data, so that later layers never import pydantic or PyYAML."""

from typing import Any, Literal, NamedTuple

Kind = Literal["Pipeline", "PipelineTemplate", "PipelineDeployment", "Workspace"]
KeyPath = tuple[str | int, ...]

Spec = dict[str, Any]
"""Validated JSON with the manifest's own key names, and only the keys that the author wrote.

Shorthands are spelled out: a lone value is a list, a duration is seconds, a priority is an integer
(stars are gone from task ids), and `schedule` holds `cron` or `every`. A deployment keeps its nulls.
"""

API_VERSION = "piply/v1"

GIT_ROOT = "<git>"
"""Stands for the checkout of a run's commit, as the first part of a recorded path."""


class Document(NamedTuple):
    """The bytes of one manifest file."""

    file: str
    """Relative to the project folder, absolute outside it, or under `GIT_ROOT`. `-` is a stream."""
    content: bytes


class Resource(NamedTuple):
    kind: Kind
    name: str
    labels: dict[str, str]
    annotations: dict[str, str]
    spec: Spec
    file: str
    line: int


class Fault(NamedTuple):
    """A mistake found after reading. Its line is looked up only when it is reported."""

    resource: Resource
    path: KeyPath
    """From the resource's `spec`."""
    message: str
