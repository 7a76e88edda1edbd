"""The one exception tree. Every message is written for the person who will read it."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

MOST_COMPARED = 1000
"""Among more names than this, looking for a near one for each of many words would take minutes."""


class PiplyError(Exception):
    """An ordinary failure: shown as its message, never as a traceback."""


class InputError(PiplyError):
    """What was asked for is malformed, incomplete or past a limit."""


class NotFoundError(PiplyError):
    """A name or id matches nothing."""


class ConflictError(PiplyError):
    """The request is well formed, but the present state refuses it."""


class StateError(PiplyError):
    """The state folder cannot be read or written."""


class UnknownTaskError(NotFoundError, KeyError):
    """A KeyError too, as callers of a mapping expect."""

    def __init__(self, holder: str, name: object, known: Iterable[str]) -> None:
        super().__init__(name)
        self._holder, self._known = holder, known

    def __str__(self) -> str:
        return f"{self._holder} has no task {self.args[0]!r}.{did_you_mean(str(self.args[0]), self._known)}"


class RunFailedError(PiplyError):
    """A run did not succeed, and its caller asked to have that raised."""


class Problem(NamedTuple):
    """One mistake in a manifest."""

    file: str
    line: int | None
    message: str

    def __str__(self) -> str:
        place = self.file if self.line is None else f"{self.file}:{self.line}"
        return f"{place}: {self.message}"


class ManifestError(InputError):
    """Every mistake in a set of manifests."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = sorted(dict.fromkeys(problems), key=lambda problem: (problem.file, problem.line or 0))
        super().__init__("\n".join(map(str, self.problems)))


def nearest(word: str, known: Iterable[str], likeness: float = 0.7) -> str | None:
    from difflib import get_close_matches

    by_folded = {name.casefold(): name for name in known}
    near = get_close_matches(word.casefold(), by_folded, n=1, cutoff=likeness)
    if not near and len(word) == 3:  # two swapped letters leave too little for difflib
        near = [name for name in by_folded if len(name) == 3 and sorted(name) == sorted(word.casefold())]
    return by_folded[near[0]] if near else None


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence to append to a message, or nothing when no known word is near."""
    near = nearest(word, known)
    return "" if near is None else f" Did you mean '{near}'?"


def some_of(names: Sequence[str], most: int) -> str:
    """Such as `a, b, c and 97 more`."""
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
