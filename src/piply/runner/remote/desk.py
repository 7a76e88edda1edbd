"""Where the runner's thread and the broker's thread leave things for each other."""

import math
import threading
from collections import deque
from collections.abc import Callable
from typing import Literal

from piply.store.roster import Place, Roster
from piply.supervisor.protocol import Exit
from piply.tasks.attempt import Attempt


class Flight:
    """An attempt that is with a worker. Only the broker's thread changes it."""

    def __init__(
        self, attempt: Attempt, place: str, time_left: float | None = None, *, adopted: bool = False
    ) -> None:
        self.attempt = attempt
        self.place = Place.parse(place)
        self.time_left = time_left
        self.may_be_out = adopted
        """Its order may have reached the broker."""
        self.sent_in: str | None = None
        """The epoch in which this owner last sent it."""
        self.sent_at = -math.inf
        self.claimed = False
        self.cancelled = False
        self.withdrawn = False
        self.ended = False
        self.fault: str | None = None
        """Why something that it sent could not be stored."""
        self.entry: bytes | None = None
        """Its end, which stays in the stream until it is committed."""


Request = tuple[Literal["follow", "cancel", "forget"], Flight]


class Desk:
    def __init__(self, wake: Callable[[], None], notice: Callable[[], None]) -> None:
        self.requests: deque[Request] = deque()
        self.dismissals: deque[tuple[str, str]] = deque()  # worker, unit
        self.called = threading.Event()
        self.closed = False
        self.exits: deque[Exit] = deque()
        self.roster = Roster()
        self.wake = wake
        self._notice = notice

    def announce(self, roster: Roster) -> None:
        if roster != self.roster:
            self.roster = roster
            self._notice()

    def report(self, flight: Flight, exit: Exit) -> None:
        flight.ended = True
        details = {**exit.details, "worker": flight.place.worker_name}
        self.exits.append(exit._replace(key=flight.attempt.key, details=details))
