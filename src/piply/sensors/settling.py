"""Files that have changed, waiting until they stop."""

from collections.abc import Iterable

from piply.store.sensors import Stamp

_TOGETHER = 0.25
"""Files settle together if they do so within this share of the settle time of each other."""
_PATIENCE = 5
"""A steady stream holds a settled file back for at most this many settle times."""


class Settling:
    """Its times are monotonic."""

    def __init__(self, settle: float) -> None:
        self._settle = settle
        self._waiting: dict[str, tuple[Stamp, float]] = {}

    def names(self) -> Iterable[str]:
        return self._waiting.keys()

    def note(self, name: str, stamp: Stamp, now: float) -> None:
        if name not in self._waiting or self._waiting[name][0] != stamp:
            self._waiting[name] = stamp, now + self._settle

    def drop(self, name: str) -> None:
        self._waiting.pop(name, None)

    def settled(self, now: float) -> dict[str, Stamp]:
        """The files that are ready to go, oldest first, if they were all looked at again after `now`."""
        if now < (self.next_time() or now):
            return {}
        ready = [(stamp.changed, name, stamp) for name, (stamp, due) in self._waiting.items() if due <= now]
        return {name: stamp for _, name, stamp in sorted(ready)}

    def next_time(self) -> float | None:
        """When the first file will have settled, with those that follow close behind it."""
        times = sorted(due for _, due in self._waiting.values())
        if not times:
            return None
        last = times[0]
        for due in times:
            if due > min(last + _TOGETHER * self._settle, times[0] + _PATIENCE * self._settle):
                break
            last = due
        return last
