"""Cron expressions on a zone's calendar.

croniter reads the fields and finds the days. It never sees a time zone, because it fires twice in a
repeated hour: the times of each day are placed here.
"""

import functools
import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from datetime import date, datetime, time, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

_ALIASES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_FIELDS = {
    "minute": "0-59",
    "hour": "0-23",
    "day of the month": "1-31 or L",
    "month": "1-12 or jan-dec",
    "day of the week": "0-7 or sun-sat",
}
_WEEKDAYS = ("Sun", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_EVERY_DAY = "* * *"
_DAY = timedelta(days=1)


class Cron(NamedTuple):
    times: tuple[int, ...]
    """Milliseconds from midnight, by the clock on the wall."""
    calendars: tuple[str, ...]
    """The last three fields. A day fires if any of these has it."""
    keeps_rhythm: bool
    """It follows elapsed time through a clock change, where a fixed-time job fires exactly once."""

    def days(self, timezone: str, start: float, end: float) -> Iterator[tuple[int, Sequence[int]]]:
        """For each firing day that the period touches: an instant, and its slots as offsets from it."""
        zone = ZoneInfo(timezone)
        day, last = (datetime.fromtimestamp(instant, zone).date() for instant in (start, end))
        while (found := _first_day(self.calendars, day)) and found <= last:
            midnight = datetime.combine(found, time(), zone)
            offsets = {midnight.utcoffset(), (midnight + _DAY).replace(fold=1).utcoffset()}
            if len(offsets) == 1:
                yield _milliseconds(midnight), self.times
            else:
                yield 0, _on_changeover(self, timezone, found)
            day = found + _DAY


@functools.lru_cache(maxsize=16_384)
def parse(expression: str, day_match: str | None) -> Cron:
    """Raises ValueError, with a message for the author."""
    minute, _, day, month, weekday = fields = _fields(expression)
    try:
        minutes, hours, *_ = (_values(position, field) for position, field in enumerate(fields))
    except ValueError as error:
        raise ValueError(f"cron '{expression}': {error}") from None
    both = "*" not in (day, weekday)
    if both and not day_match:
        raise ValueError(
            f"cron '{expression}' restricts both the day of the month and the day of the week, and tools "
            "disagree on what that means. Add `day_match: any` (either is enough) or `day_match: all`."
        )
    either = both and day_match == "any"
    calendars = (f"{day} {month} *", f"* {month} {weekday}") if either else (f"{day} {month} {weekday}",)
    if not _first_day(calendars, date(2000, 1, 1)):
        raise ValueError(f"cron '{expression}' can never fire: no date matches it")
    times = tuple((h * 60 + m) * 60_000 for h in hours for m in minutes)
    return Cron(times, calendars, keeps_rhythm=len(hours) == 24 or minute.startswith("*"))


def in_words(expression: str, day_match: str | None) -> str:
    """The common shapes in English. The others are clearest as they were written."""
    minute, hour, day, month, weekday = _fields(expression)
    times = _times_in_words(minute, hour)
    if not times or month != "*" or not re.fullmatch(r"\*|\d+", day) or re.search(r"[/#l]|0-7", weekday):
        return f"cron {expression}"
    days = [] if day == "*" else [f"on day {day} of the month"]
    if weekday != "*":
        days.append("on " + re.sub(r"\d+", lambda number: _WEEKDAYS[int(number[0])], weekday.title()))
    if not days:
        return f"daily {times}" if times.startswith("at") else times
    return f"{times} {(' or ' if day_match == 'any' else ', if ').join(days)}"


def _times_in_words(minute: str, hour: str) -> str | None:
    if minute.isdecimal() and re.fullmatch(r"[\d,]+", hour):
        return "at " + ", ".join(f"{int(each):02}:{int(minute):02}" for each in hour.split(","))
    if minute.isdecimal() and re.fullmatch(r"\*/(2|3|4|6|8|12)", hour):
        return f"every {hour[2:]} hours at :{int(minute):02}"
    if hour != "*":
        return None
    if minute.isdecimal():
        return f"hourly at :{int(minute):02}"
    if re.fullmatch(r"\*/(2|3|4|5|6|10|12|15|20|30)", minute):
        return f"every {minute[2:]} minutes"
    return "every minute" if minute == "*" else None


def _advice(text: str, count: int) -> str:
    """For what a crontab holds besides five fields."""
    if text == "@reboot":
        return "To run it as the machine starts, call `piply run` from a systemd unit."
    if text.startswith(("cron_tz=", "tz=")):
        return "The zone goes in `timezone`."
    if count > len(_FIELDS) and re.search(r"(^|\s)[/~.]|[a-z]{4}", " ".join(text.split()[5:])):
        return "The command goes in a task."
    return "For an interval, write `every: 30s`."


def _fields(expression: str) -> list[str]:
    text = expression.strip().lower()
    # croniter reads `5-5` as the whole cycle, where every cron reads it as 5.
    fields = re.sub(r"\b0*(\w+)-0*\1\b(/\d+)?", r"\1", _ALIASES.get(text, text)).split()
    if len(fields) != len(_FIELDS):
        raise ValueError(
            f"cron '{expression}' must have five fields ({', '.join(_FIELDS)}) or be one of "
            f"{', '.join(_ALIASES)}. {_advice(text, len(fields))}"
        )
    return fields[:2] + ["*" if field == "?" else field for field in fields[2:]]


@functools.lru_cache(maxsize=4096)
def _values(position: int, field: str) -> Sequence[int]:
    """Check one field, and list its values if it is the minute or the hour."""
    if field == "*":
        return range(24 if position else 60)
    from croniter import croniter

    name, allowed = list(_FIELDS.items())[position]
    alone = " ".join(field if index == position else "*" for index in range(len(_FIELDS)))
    # croniter's `r` draws a new random value each time it is read.
    if re.search(r"\br\b", field) or not croniter.is_valid(alone):
        raise ValueError(f"'{field}' is not a valid {name} ({allowed})")
    values = croniter.expand(alone)[0][position]
    return _values(position, "*") if "*" in values else sorted(v for v in values if isinstance(v, int))


@functools.lru_cache(maxsize=16_384)
def _first_day(calendars: tuple[str, ...], day: date) -> date | None:
    """The first firing day on or after this one."""
    if _EVERY_DAY in calendars:
        return day
    return min(filter(None, (_first_in(calendar, day) for calendar in calendars)), default=None)


def _first_in(calendar: str, day: date) -> date | None:
    from croniter import croniter

    eve = datetime.combine(day - _DAY, time(12))
    try:
        return croniter(f"0 0 {calendar}", eve, day_or=False).get_next(datetime).date()
    except (ValueError, OverflowError):  # no such date, or none before the calendar ends
        return None


@functools.lru_cache(maxsize=256)
def _on_changeover(cron: Cron, timezone: str, day: date) -> tuple[int, ...]:
    """The slots of a day on which the zone's offset changes."""
    midnight = datetime.combine(day, time(), ZoneInfo(timezone))
    slots: set[int] = set()
    for offset in cron.times:
        wall = midnight + timedelta(milliseconds=offset)
        first, second = _milliseconds(wall), _milliseconds(wall.replace(fold=1))
        if first <= second:
            slots.update((first, second) if cron.keeps_rhythm else (first,))
        elif not cron.keeps_rhythm:
            slots.add(_end_of_gap(wall, range(second, first + 1, 1000)))
    return tuple(sorted(slots))


def _end_of_gap(wall: datetime, around: range) -> int:
    """The first instant at which the clock shows more than a time that it skipped."""

    def is_past(instant: int) -> bool:
        return datetime.fromtimestamp(instant / 1000, wall.tzinfo) > wall

    return around[bisect_left(around, True, key=is_past)]


def _milliseconds(moment: datetime) -> int:
    return round(moment.timestamp() * 1000)
