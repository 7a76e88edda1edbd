"""Durations as people write them: `30`, `500ms`, `5m`, `1h30m`."""

import re

from piply.errors import InputError

_MILLISECONDS = {"w": 604_800_000, "d": 86_400_000, "h": 3_600_000, "m": 60_000, "s": 1000, "ms": 1}
_NUMBER = r"(?:[0-9]{1,15}(?:\.[0-9]{1,20})?|\.[0-9]{1,20})"
_PART = rf"({_NUMBER}) ?(ms|[wdhms]) ?"
_LONGEST = 100 * 365 * 86_400


class DurationError(InputError, ValueError):
    """A ValueError too, which is what a manifest's validators must raise."""


def parse_duration(text: str) -> float:
    """Seconds. A bare number is seconds already."""
    spelled = text.strip().lower()
    if re.fullmatch(_NUMBER, spelled):
        seconds = float(spelled)
    elif re.fullmatch(f"(?:{_PART})+", spelled):
        seconds = sum(float(count) * _MILLISECONDS[unit] for count, unit in re.findall(_PART, spelled)) / 1000
    else:
        raise DurationError(
            f"{text[:60]!r} is not a duration: write seconds, or units as in 500ms, 5m, 1h30m or 7d"
        )
    if seconds > _LONGEST:
        raise DurationError(f"{text[:60]!r} is longer than the limit of 100 years")
    return seconds


def parse_age(text: str) -> float:
    """The age past which history is deleted. Whoever writes a bare 30 means days, so it needs its unit."""
    seconds = parse_duration(text)
    if seconds and re.fullmatch(_NUMBER, number := text.strip()):
        raise DurationError(f"give the age a unit, as in {number}d: a bare number would mean seconds")
    return seconds


def format_duration(seconds: float) -> str:
    """The spelling that `parse_duration` reads back, to the millisecond."""
    rest = max(0, round(seconds * 1000))
    if 0 < rest < 1000:
        return f"{rest}ms"
    spelled = ""
    for unit in "dhm":
        count, rest = divmod(rest, _MILLISECONDS[unit])
        spelled += f"{count}{unit}" if count else ""
    return spelled + f"{rest / 1000:g}s" if rest or not spelled else spelled
