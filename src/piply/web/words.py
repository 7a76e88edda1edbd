"""Values as the templates show them. Whatever gives markup escapes the text that it was given."""

import json
import re
import shlex
from datetime import UTC, datetime
from html import escape
from typing import Any

from markupsafe import Markup

from piply.operations.times import epoch, span

_IN_PROSE = re.compile(r"`([^`\n]+)`|(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?\+00:00)")
_YAML_KEY = re.compile(r"^( *(?:- )?)([\w.-]+):(?= |$)", re.MULTILINE)


def shell(*words: object) -> str:
    """A piply command that is safe to paste."""
    return shlex.join(["piply", *map(str, words)])


def time(instant: str | None, style: str = "relative") -> Markup:
    """In UTC, until the browser puts it in the reader's zone."""
    if instant is None:
        return Markup()
    text = datetime.fromisoformat(instant).astimezone(UTC).strftime("%b %d, %H:%M UTC")
    return Markup('<time datetime="{}" data-style="{}">{}</time>').format(instant, style, text)


def duration(seconds: float | None) -> str:
    """`1h30m` gets a space, and `2m0s` loses its zero."""
    return " ".join(re.findall(r"(?<![a-z])[\d.]+[a-z]+|[1-9]\d*[a-z]+", span(seconds) or ""))


def took(timed: dict[str, Any], now: float) -> Markup:
    """How long a run or an attempt took. While it lasts, the browser counts on."""
    if timed["started_at"] is None or timed["ended_at"]:
        return Markup.escape(duration(timed["duration_s"]))
    so_far = duration(max(0, now - epoch(timed["started_at"])))
    return Markup('<time datetime="{}" data-style="elapsed">{}</time>').format(timed["started_at"], so_far)


def prose(text: str | None) -> Markup:
    """One of piply's messages, with its `commands` set as code and its times made local."""

    def marked(match: re.Match[str]) -> str:
        try:
            return f"<code>{match[1]}</code>" if match[1] else str(time(match[2], "full"))
        except ValueError:
            return match[0]

    return Markup(_IN_PROSE.sub(marked, escape(text or "")))


def spaced(reason: str) -> str:
    """`SensorFailing` as `Sensor failing`."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", reason).capitalize()


def count(number: int, noun: str = "") -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}" if noun else f"{number:,}"


def shown(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2)


def yaml(value: dict[str, Any]) -> Markup:
    from piply.manifest.writer import as_yaml

    text = escape(as_yaml(value).removeprefix("---\n"))
    return Markup(_YAML_KEY.sub(r'\1<span class="key">\2:</span>', text))


FILTERS = {filter.__name__: filter for filter in (time, duration, took, prose, spaced, count, shown, yaml)}
