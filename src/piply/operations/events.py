"""Reading events."""

from typing_extensions import TypedDict

from piply.operations.project import Project
from piply.operations.times import iso
from piply.store import events


class Event(TypedDict):
    number: int
    time: str
    subject: str
    type: str
    reason: str
    message: str


def search(
    project: Project, subject: str | None = None, before: int | None = None, limit: int = 50
) -> list[Event]:
    """List events, newest first. `subject` is KIND/NAME; `before` is the last number of the page before."""
    return [
        Event(number=number, time=iso(time), subject=about, type=kind, reason=reason, message=message)
        for number, time, about, kind, reason, message in events.newest(
            project.db, subject=subject, before=before, limit=limit
        )
    ]
