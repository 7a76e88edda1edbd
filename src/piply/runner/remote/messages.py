"""What crosses the broker, and its JSON form.

Orders go to a worker as Celery messages. Reports come back on a stream for each run, which only the run's
owner reads. Any message may come twice. Paths are relative to the state folder.
"""

import base64
import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from piply.supervisor import protocol
from piply.supervisor.protocol import Exit
from piply.tasks import attempt
from piply.tasks.attempt import Attempt

Files = Mapping[str, Sequence[int]]
"""Each file's size, its time of change in nanoseconds, and its permissions."""


class Start(NamedTuple):
    token: str
    term: int
    attempt: Attempt
    time_left: float | None
    files: Files
    """The large outputs that it is given. The worker asks for those that it lacks."""
    listings: Mapping[str, int]
    """Files that list its run's artifacts, and how far to read each."""


class Cancel(NamedTuple):
    token: str


class Dismiss(NamedTuple):
    unit: str


Order = Start | Cancel | Dismiss


class Want(NamedTuple):
    """Asks for a piece of a file, to be left at the key `parcel:<slip>`."""

    token: str
    path: str
    offset: int
    slip: str


class Piece(NamedTuple):
    """Of a log or a file. The bytes lie beside it in the stream."""

    token: str
    path: str
    offset: int


class End(NamedTuple):
    token: str
    exit: Exit
    files: Files
    """Those whose pieces came before, apart from logs."""
    age: float
    """Seconds since the attempt ended. No two machines' clocks are compared."""


_TAG = ""
_RECORDS = {
    kind.__name__: kind
    for kind in (*vars(protocol).values(), *vars(attempt).values(), Start, Cancel, Dismiss, Want, Piece, End)
    if isinstance(kind, type) and issubclass(kind, tuple)
}
"""Any other tuple arrives as a list."""


def pack(message: Order | Want | Piece | End) -> str:
    return json.dumps(_plain(message), separators=(",", ":"))


def unpack(text: str | bytes) -> Any:
    return json.loads(text, object_hook=_revived)


def _plain(value: Any) -> Any:
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, bytes):
        return {_TAG: ["bytes", base64.b64encode(value).decode()]}
    if isinstance(value, Mapping):
        members = {key: _plain(member) for key, member in value.items()}
        return {_TAG: ["dict", list(members.items())]} if _TAG in members else members
    items = list(map(_plain, value))
    return {_TAG: [type(value).__name__, items]} if type(value).__name__ in _RECORDS else items


def _revived(members: dict[str, Any]) -> Any:
    if _TAG not in members:
        return members
    kind, content = members[_TAG]
    if kind == "bytes":
        return base64.b64decode(content)
    return dict(content) if kind == "dict" else _RECORDS[kind](*content)
