"""When a schedule fires. Its times are called slots."""

import functools
import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, islice
from typing import TYPE_CHECKING, NamedTuple

from piply.manifest.resource import Spec
from piply.manifest.units import format_duration

if TYPE_CHECKING:
    from piply.plan.cron import Cron

HORIZON = 253_370_764_800.0
"""The start of the year 9999, near where `datetime` ends. Nothing fires after it."""


class Stretch(NamedTuple):
    """Slots in a row, in whole milliseconds so that a slot is the same number however it was reached."""

    base: int
    offsets: Sequence[int]

    def slot(self, index: int) -> float:
        return (self.base + self.offsets[index]) / 1000

    def count_until(self, instant: float) -> int:
        return bisect_right(range(len(self.offsets)), instant, key=self.slot)


class Slots:
    """The slots of a period, which can be counted and indexed without being listed."""

    def __init__(self, stretches: Iterable[Stretch]) -> None:
        self._stretches = list(stretches)
        self._starts = [0, *accumulate(len(stretch.offsets) for stretch in self._stretches)]

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, index: int) -> float:
        index = range(len(self))[index]
        which = bisect_right(self._starts, index) - 1
        return self._stretches[which].slot(index - self._starts[which])

    def __iter__(self) -> Iterator[float]:
        return _each(self._stretches)


def after(schedule: Spec, instant: float) -> float:
    """The first slot strictly after an instant, or infinity if there is none."""
    return next(_each(_stretches(schedule, instant, HORIZON)), math.inf)


def upcoming(schedule: Spec, instant: float, count: int) -> list[float]:
    return list(islice(_each(_stretches(schedule, instant, HORIZON)), count))


def between(schedule: Spec, start: float, end: float) -> Slots:
    """The slots after `start`, up to and including `end`."""
    return Slots(_stretches(schedule, start, end))


def just_before(instant: float) -> float:
    """Makes a start inclusive, or an end exclusive."""
    return math.nextafter(instant, -math.inf)


def mistakes(schedule: Spec) -> list[str]:
    if "cron" not in schedule:
        return [] if _step(schedule) else ["`every` must be at least 1ms"]
    try:
        _cron(schedule)
    except ValueError as error:
        return [str(error)]
    return []


def describe(schedule: Spec) -> str:
    if "cron" not in schedule:
        return f"every {format_duration(schedule['every'])}"
    return f"{_in_words(schedule['cron'], schedule.get('day_match'))} ({schedule.get('timezone', 'UTC')})"


@functools.lru_cache(maxsize=4096)
def _in_words(expression: str, day_match: str | None) -> str:
    from piply.plan.cron import in_words

    return in_words(expression, day_match)


def _each(stretches: Iterable[Stretch]) -> Iterator[float]:
    return ((base + offset) / 1000 for base, offsets in stretches for offset in offsets)


def _stretches(schedule: Spec, start: float, end: float) -> Iterator[Stretch]:
    for stretch in _covering(schedule, start, end):
        first, stop = stretch.count_until(start), stretch.count_until(end)
        if first < stop:
            yield Stretch(stretch.base, stretch.offsets[first:stop])
            # A daylight-saving gap can end on the next day's first slot.
            start = stretch.slot(stop - 1)


def _covering(schedule: Spec, start: float, end: float) -> Iterator[Stretch]:
    """At least the slots of a period."""
    if "cron" in schedule:
        return map(Stretch._make, _cron(schedule).days(schedule.get("timezone", "UTC"), start, end))
    step = _step(schedule)
    return iter([Stretch(0, range(int(start * 1000 // step) * step, int(end * 1000) + 2, step))])


def _step(schedule: Spec) -> int:
    return round(float(schedule["every"]) * 1000)


def _cron(schedule: Spec) -> "Cron":
    from piply.plan.cron import parse

    return parse(schedule["cron"], schedule.get("day_match"))
