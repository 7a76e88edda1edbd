"""An operator's pause, whether a person asks for it or failures bring it on."""

from piply.manifest.units import format_duration
from piply.runner import slots
from piply.store import events, pauses
from piply.store.database import Database


def impose(
    db: Database, name: str, now: float, author: str, reason: str | None, seconds: float | None = None
) -> None:
    """Pause a pipeline, inside the caller's transaction."""
    slots.before_change(db, [name], now)
    pauses.put(db, name, reason, author, now, None if seconds is None else now + seconds)
    slots.after_change(db, [name], now)
    length = "" if seconds is None else f" for {format_duration(seconds)}"
    because = f": {reason}" if reason else ""
    events.record(db, now, f"pipeline/{name}", "Paused", f"{author} paused it{length}{because}")
