"""What an owner asks of a supervisor, and what it hears back."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple


class Output(NamedTuple):
    """What a task produced. Only tasks ever unpickle."""

    json: str | None = None
    """The value as JSON, where it has such a form of at most 1 MB."""
    pickle: bytes | None = None
    """The value itself, where JSON would not bring it back unchanged."""
    file: str | None = None
    """Holds a pickle too large to pass inline. Relative to the state folder."""
    shown: str | None = None
    """Masked text for people, where `json` is missing or not fit to show."""
    cut: bool = False


class Command(NamedTuple):
    argv: Sequence[str]
    stdin: str | None = None
    """Sent through a pipe that then stays open until the task ends."""
    explain: bool = False
    """Add the last line of standard error to the reason for a failure."""


class Call(NamedTuple):
    """A function, called in a fork of the warm helper for `python`."""

    python: str
    function: str
    module: str | None = None
    path: str | None = None
    args: Sequence[Any] = ()
    kwargs: Mapping[str, Any] = {}
    preload: Sequence[str] = ()
    import_paths: Sequence[str] = ()


class Context(NamedTuple):
    json: str = "{}"
    pickled: Sequence[tuple[Sequence[str], Output]] = ()
    """Outputs that a function gets in place of their JSON, by their key path."""
    withheld: Mapping[str, str] = {}
    """Why a key is missing, for the task that then asks for it."""


class Job(NamedTuple):
    key: str
    """Names the attempt. Its files are `runs/<key>.*` in the state folder; its log is `runs/<key>.log`."""
    action: Command | Call
    cwd: str
    env: Mapping[str, str]
    context: Context = Context()
    secrets: Sequence[str] = ()
    timeout: float | None = None
    grace: float = 5.0


class Exit(NamedTuple):
    key: str
    status: Literal["success", "failed", "cancelled", "interrupted", "unstarted", "skipped", "up_to_date"]
    """`unstarted` is proof that the attempt never began, so it may be sent again."""
    reason: str | None = None
    exit_code: int | None = None
    started_at: float | None = None
    ended_at: float | None = None
    output: Output | None = None
    details: Mapping[str, Any] = {}
    """JSON kept with the attempt: a function's traceback and source, the artifacts kept."""
