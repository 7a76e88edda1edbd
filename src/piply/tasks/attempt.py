"""One try at one task, as the runner describes it. Nothing here is secret or tied to a machine."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from piply.manifest.resource import Spec
from piply.supervisor.protocol import Live, Member, Output


class Attempt(NamedTuple):
    key: str
    task: Spec
    """With `type` and `folder`, and what it inherits from its pipeline and Workspace."""
    secrets: list[Spec]
    connections: Mapping[str, str]
    commit: str | None
    authored: Mapping[str, str]
    """Variables as their author wrote them, merged and unresolved."""
    data: Mapping[str, str | list[str]]
    """Values that stay data; they win over `authored`. Holds the built-ins, except the two paths."""
    outputs: Mapping[str, Output]
    """By each name that `{outputs.NAME}` and the top level of the context know."""
    mapped: Mapping[str, Mapping[str, Output]]
    upstream: Mapping[str, Output] | None
    """The parent run's outputs, in a downstream run."""
    context: Mapping[str, Any]
    """The rest of the context: all but variables and outputs."""
    run_id: str
    """This try's own run. `data["run_id"]` is the first try's, if the run was resumed."""
    debug: str | None = None
    member: Member | None = None
    deferred: bool = False
    """It is ephemeral, and runs inside its dependents instead."""
    inner: Sequence[Any] = ()
    """Attempts of the functions that may run inside this one."""
    ephemerals: Sequence[str] = ()
    live: Sequence[Live] = ()
    basis: Sequence[Any] = ()
    """For a task with products: the fields of a `fresh.basis.Basis`."""
    force: bool = False
    offered: Mapping[str, Any] | None = None
    """For a hook: the arguments that it may ask for."""
    repository: str | None = None
    """Where `commit` came from, without credentials."""
