"""What an owner asks of a supervisor, and what it hears back."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypedDict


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

    @property
    def is_stored(self) -> bool:
        """False for a value that was only ever in memory: an ephemeral function's, or a group's own."""
        return self.cut or any(form is not None for form in (self.json, self.pickle, self.file))


class Command(NamedTuple):
    argv: Sequence[str]
    stdin: str | None = None
    """Sent through a pipe that then stays open until the task ends."""
    explain: bool = False
    """Add the last line of standard error to the reason for a failure."""


class Member(TypedDict):
    """A function's place in its group."""

    unit: str
    """Names the process."""
    process: int | None
    """The pid whose memory it counts on. Without that process the attempt is `unstarted`."""
    last: bool
    leaf: bool
    """Its value may be wanted after the run: nothing depends on it, or it has products."""
    wanted_by: str | None
    """A task outside the group, for which its value must be stored."""


Live = tuple[list[str], str]
"""A key path in the context, and the task whose value in memory goes there."""


class Extras(TypedDict, total=False):
    """What only some calls have."""

    member: Member
    ephemerals: Sequence[str]
    """The inner jobs to run first, in this order."""
    live: Sequence[Live]
    products: list[str | dict[str, str]]
    serializer: list[Any]
    unserializer: list[Any]
    debug: str
    """`later`, or the socket in the state folder at which a terminal waits."""
    offered: Mapping[str, Any]
    """Arguments that a hook gets if it asks for them."""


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
    extras: Extras = Extras()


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
    inner: Sequence[Any] = ()
    """Jobs of the functions that may run inside this one."""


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
