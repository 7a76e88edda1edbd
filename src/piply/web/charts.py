"""The geometry of the graph, the heatmap and the timeline."""

import math
from collections.abc import Callable, Sequence
from datetime import datetime, time, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from markupsafe import Markup

from piply.operations import trends
from piply.operations.project import Project
from piply.operations.runs import AttemptSummary, RunSummary
from piply.operations.times import epoch
from piply.plan.drawing import svg
from piply.plan.drawing.figure import Box, Figure

_MOST_BOXES = 120
_NEIGHBOURS = 40
_DAYS = 7
_SHADES = 4
_FRACTIONS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 0.5)
_STEPS = (*_FRACTIONS, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600)
_MOST_TICKS = 6


class Graph(NamedTuple):
    svg: Markup
    drawn: int
    total: int
    folded: bool


def graph(figure: Figure, chosen: Sequence[str], link: Callable[[Box], str]) -> Graph:
    """A graph too large to read shrinks to the surroundings of the chosen task."""
    total, folded = len(figure.boxes), any(box.folded for box in figure.boxes)
    index = next((index for index, box in enumerate(figure.boxes) if box.id in chosen), None)
    current = None if index is None else figure.boxes[index].id
    if total > _MOST_BOXES:
        figure = figure.around(index or 0, _NEIGHBOURS)
    return Graph(Markup(svg.render(figure, link=link, current=current)), len(figure.boxes), total, folded)


class Heat(NamedTuple):
    ended: int
    failed: int
    shade: int


class Heatmap(NamedTuple):
    days: dict[str, list[Heat]]
    """Each day's hours, as far as they have begun."""
    zone: str
    ended: int
    failed: int


def heatmap(project: Project, zone_name: str) -> Heatmap:
    try:
        zone = ZoneInfo(zone_name)
    except (KeyError, ValueError, OSError):
        zone = ZoneInfo("UTC")
    now = datetime.fromtimestamp(project.clock(), zone)
    days = [now.date() - timedelta(back) for back in reversed(range(_DAYS))]
    counts = {day: [[0, 0] for _ in range(24)] for day in days}
    hours = trends.activity(project, datetime.combine(days[0], time(), zone).timestamp(), _DAYS * 24 + 1)
    for hour in hours:
        local = datetime.fromtimestamp(hour["start"], zone)
        if local.date() in counts:
            cell = counts[local.date()][local.hour]
            cell[:] = cell[0] + hour["ended"], cell[1] + hour["failed"]
    del counts[now.date()][now.hour + 1 :]
    cells = [cell for day in counts.values() for cell in day]
    most = max(1, *(ended for ended, _ in cells))
    shaded = {
        f"{day:%a} {day.day}": [Heat(runs, bad, math.ceil(_SHADES * runs / most)) for runs, bad in row]
        for day, row in counts.items()
    }
    return Heatmap(shaded, zone.key, sum(cell[0] for cell in cells), sum(cell[1] for cell in cells))


class Bar(NamedTuple):
    kind: str
    """A status, or `waiting`."""
    left: float
    width: float
    seconds: float


class Timeline:
    """Places a run's attempts along its life, in percent."""

    def __init__(self, run: RunSummary, now: float) -> None:
        self._start = epoch(run["started_at"] or run["created_at"])
        self._end = epoch(run["ended_at"]) if run["ended_at"] else now
        self._length = max(self._end - self._start, 0.002)

    def ticks(self) -> list[tuple[float, float]]:
        """Each one's place, and its seconds from the start."""
        least = self._length / _MOST_TICKS
        step = next((step for step in _STEPS if step >= least), math.ceil(least / 86400) * 86400)
        marks = (index * step for index in range(1, _MOST_TICKS))
        return [(round(100 * mark / self._length, 2), mark) for mark in marks if mark < 0.95 * self._length]

    def bars(self, attempts: Sequence[AttemptSummary]) -> list[Bar]:
        found, ended = [], None
        for attempt in attempts:
            ready = ended or attempt["ready_at"]  # a retry's delay is waiting too
            started, ended = attempt["started_at"], attempt["ended_at"]
            if ready:
                found.append(self._bar("waiting", ready, started or ended))
            if started:
                found.append(self._bar(attempt["status"], started, ended))
        return [bar for bar in found if bar.kind != "waiting" or bar.width > 0.3]

    def _bar(self, kind: str, start: str, end: str | None) -> Bar:
        first, last = epoch(start), epoch(end) if end else self._end
        left, right = (min(100, max(0, 100 * (at - self._start) / self._length)) for at in (first, last))
        return Bar(kind, round(min(left, 99.7), 2), round(max(0.3, right - left), 2), max(0, last - first))
