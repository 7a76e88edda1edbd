"""Turns Ctrl-C into a cancel of the runs that someone waits for, from before they are queued."""

import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any, Self

from piply.errors import ConflictError
from piply.operations.following import Family
from piply.operations.runs import RunProgress


class Interruptions:
    """Holds back the first of each signal. A second has its usual effect, and leaves the tasks to stop."""

    def __init__(self, signals: Iterable[int] = (signal.SIGINT, signal.SIGTERM)) -> None:
        self.heard = False
        self._signals = signals if threading.current_thread() is threading.main_thread() else ()
        self._previous: dict[int, Any] = {}
        self._cancelled: set[str] = set()

    def __enter__(self) -> Self:
        self._previous = {number: signal.getsignal(number) or signal.SIG_DFL for number in self._signals}
        for number in self._previous:
            signal.signal(number, self._hear)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    def heed(
        self, family: Family, news: Iterable[RunProgress], cancel: Callable[[str], object]
    ) -> Iterator[RunProgress]:
        """Pass the family's news on, and after a signal cancel whatever of it is awaited."""
        self._cancel(family, cancel)
        for each in news:
            yield each
            self._cancel(family, cancel)

    def _hear(self, number: int, _: object) -> None:
        self.heard = True
        signal.signal(number, self._previous[number])

    def _cancel(self, family: Family, cancel: Callable[[str], object]) -> None:
        # Newest first, or each cancelled run would let the next in the queue start.
        for run_id in reversed(family.awaited) if self.heard else ():
            if run_id in self._cancelled:
                break
            self._cancelled.add(run_id)
            with suppress(ConflictError):  # it has just ended
                cancel(run_id)
