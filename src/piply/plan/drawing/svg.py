"""A figure as SVG.

Its looks are attributes, so it stands alone and passes a strict Content-Security-Policy. A page's
style sheet overrides them by class.
"""

import unicodedata
from collections.abc import Callable, Iterator
from html import escape

from piply.plan.drawing import layout
from piply.plan.drawing.figure import Box, Figure
from piply.plan.drawing.marks import MARKS

_HEIGHT = 48
_MARGIN = 12
_LONGEST = 44
_LINE, _INK, _FAINT = "#b4bac6", "#1a1e26", "#687080"
_FONT = "Inter, system-ui, -apple-system, Segoe UI, Helvetica, Arial, sans-serif"


def render(figure: Figure, *, link: Callable[[Box], str] | None = None, current: str | None = None) -> str:
    """`link` makes each box a link, and `current` is the id of a box to mark as chosen."""
    found = layout.arrange([_width(box) for box in figure.boxes], figure.edges)
    width, height = round(found.width) + 2 * _MARGIN, round(found.height) + _MARGIN
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" class="dag" width="{width}" height="{height}" '
        f'viewBox="{-_MARGIN} {-_MARGIN // 2} {width} {height}" font-family="{_FONT}" '
        'stroke-linecap="round" stroke-linejoin="round" role="group" aria-label="Task graph">',
        f'<g class="edges" fill="none" stroke="{_LINE}" stroke-width="1.3">',
        *(f'<path d="{_curve(route)}"/>' for route in found.routes),
        "</g>",
    ]
    for box, (left, middle, size) in zip(figure.boxes, found.places, strict=True):
        classes = " ".join(filter(None, ["box", box.status, "current" * (box.id == current)]))
        place = f"translate({left:.0f} {middle - _HEIGHT / 2:.0f})"
        drawn = f'<g class="{classes}" transform="{place}">{"".join(_box(box, size))}</g>'
        parts.append(f'<a href="{escape(link(box))}">{drawn}</a>' if link else drawn)
    return "\n".join([*parts, "</svg>\n"])


def _curve(route: list[layout.Point]) -> str:
    steps = []
    for (x1, y1), (x2, y2) in zip(route[::2], route[1::2], strict=True):
        half = (x1 + x2) / 2 - 3
        steps.append(f"{x1:.0f} {y1:.0f}C{half:.0f} {y1:.0f} {half:.0f} {y2:.0f} {x2 - 6:.0f} {y2:.0f}h4")
    return f"M{'L'.join(steps)}m-4 -3.5l4 3.5l-4 3.5"


def _box(box: Box, width: float) -> Iterator[str]:
    mark = MARKS[box.status] if box.status else None
    yield f"<title>{_text(box.id)}: {_text(box.caption)}</title>"
    for shift in (5, 0) if box.folded else (0,):
        yield (
            f'<rect class="frame" x="{shift}" y="{shift}" width="{width - 2 * shift:.0f}" height="{_HEIGHT}" '
            f'rx="8" fill="#fff" stroke="{_LINE}"/>'
        )
    if mark:
        yield (
            f'<path class="mark" transform="translate(11 16)" d="{mark.path}" fill="none" '
            f'stroke="{mark.colour}" stroke-width="1.6"/>'
        )
    left = _indent(box)
    yield f'<text x="{left}" y="21" font-size="13" font-weight="600" fill="{_INK}">{_label(box.id)}</text>'
    yield f'<text class="detail" x="{left}" y="37" font-size="11" fill="{_FAINT}">{_label(box.detail)}</text>'
    if box.priority:
        yield (
            f'<text class="priority" x="{width - 9:.0f}" y="20" text-anchor="end" font-size="11" '
            f'font-weight="600" fill="#6d4fd1">{_priority(box)}</text>'
        )
    if box.folded and mark:
        yield from _shares(box, width)


def _shares(box: Box, width: float) -> Iterator[str]:
    """A bar along the foot of a folded box, with a stretch for each status."""
    left, each = 8.0, (width - 16) / sum(box.tally.values())
    for status, count in reversed(list(box.tally.items())):
        yield (
            f'<rect class="share {status}" x="{left:.1f}" y="{_HEIGHT - 5}" height="2.5" '
            f'width="{max(1, count * each - 1):.1f}" rx="1" fill="{MARKS[status].colour}"/>'
        )
        left += count * each


def _priority(box: Box) -> str:
    return f"{'↑' if box.priority > 0 else '↓'}{abs(box.priority)}" if box.priority else ""


def _indent(box: Box) -> int:
    return 35 if box.status else 13


def _width(box: Box) -> float:
    """An estimate, since the font is the reader's."""
    first = 7.6 * _columns(box.id) + (8 + 8 * len(_priority(box)) if box.priority else 0)
    return round(_indent(box) + max(64, first, 5.9 * _columns(box.detail)) + 13)


def _columns(text: str) -> float:
    wide = (unicodedata.east_asian_width(letter) in "WF" or letter in "MWmw" for letter in _short(text))
    return sum(1.7 if is_wide else 1 for is_wide in wide)


def _short(text: str) -> str:
    return text if len(text) <= _LONGEST else f"{text[: _LONGEST // 2 - 1]}…{text[-_LONGEST // 2 :]}"


def _label(text: str) -> str:
    return _text(_short(text))


def _text(text: str) -> str:
    """XML has no spelling for a control character."""
    return escape("".join(letter if letter.isprintable() else " " for letter in text))
