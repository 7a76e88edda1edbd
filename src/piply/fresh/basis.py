"""What a task builds on: which work of its ancestors, and which of their files."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypedDict

from piply.plan.graph import Node

UNTRACKED = "ran:"
"""Starts the token of work whose effects nobody can tell, and which is therefore never the same twice."""
PENDING = "pending:"
"""In a plan, the token of work that is still to be done."""
EPHEMERAL = "ephemeral"
"""The token of a function that counts as part of each task that it runs in."""


class Mark(TypedDict, total=False):
    """One task's work, as its dependents see it."""

    token: str
    """Equal for two executions only if the same recipe made the same products and output."""
    files: dict[str, str]
    """The digest of each file or folder that it made."""
    tables: dict[str, str]
    """The attempt that made each table, by the table's key."""
    maker: str
    """Equal for the same task of the same pipeline, with the same tenant and parameters."""
    origin: str
    """The stamps in whose terms all those are."""
    old: bool
    """It did its work in an earlier run, and this run has not checked on it."""


class Basis(NamedTuple):
    needs: Mapping[str, str] = {}
    """For each dependency, a token of its work and of all the work before that."""
    marks: Mapping[str, Mark] = {}
    """Those whose files must still be as they were made."""


def untracked(execution: str) -> Mark:
    """The mark of a task without products. `execution` must be new in each run."""
    return {"token": UNTRACKED + execution}


class Bases:
    """`mark_of(position)` is asked only about tasks that have ended, and `is_old` says: in an earlier run."""

    def __init__(
        self, nodes: Sequence[Node], mark_of: Callable[[int], Mark], is_old: Callable[[int], bool]
    ) -> None:
        self._nodes = nodes
        self._mark_of = mark_of
        self._is_old = is_old
        self._tokens: dict[int, str] = {}

    def of(self, node: Node) -> Basis:
        needs = {self._nodes[need].id: self._token(need) for need in node.needs}
        # Nothing in this run has looked at the files behind a task that did not run in it.
        # Those behind an ephemeral function are read by this very task.
        checked, pending = set(node.needs), list(node.needs)
        while pending:
            if self._is_old(position := pending.pop()) or self._nodes[position].task.get("ephemeral"):
                pending += (need for need in self._nodes[position].needs if need not in checked)
                checked.update(self._nodes[position].needs)
        return Basis(needs, {self._nodes[position].id: self._dated(position) for position in sorted(checked)})

    def _dated(self, position: int) -> Mark:
        return {**self._mark_of(position), "old": self._is_old(position)}

    def _token(self, position: int) -> str:
        pending = [position]
        while position not in self._tokens:
            needs = self._nodes[pending[-1]].needs
            if unknown := [need for need in needs if need not in self._tokens]:
                pending += unknown
                continue
            own = self._mark_of(pending[-1])["token"]
            chain = " ".join([own, *sorted(self._tokens[need] for need in needs)])
            prefix = own[: own.find(":") + 1]
            if own == EPHEMERAL:  # it is as unsettled as what it reads
                prefix = next((each for each in (UNTRACKED, PENDING) if each in chain), "")
            self._tokens[pending.pop()] = prefix + hashlib.sha256(chain.encode()).hexdigest()[:32]
        return self._tokens[position]
