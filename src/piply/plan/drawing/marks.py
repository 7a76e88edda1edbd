"""How each status looks. Every one has a shape of its own, so that none rests on colour."""

from typing import NamedTuple


class Mark(NamedTuple):
    word: str
    colour: str
    path: str
    """SVG path data, to be stroked in a square of 16."""


_RING = "M8 1.5a6.5 6.5 0 1 0 0 13a6.5 6.5 0 1 0 0-13"
_DOTS = "M8 2v0M12.2 3.8v0M14 8v0M12.2 12.2v0M8 14v0M3.8 12.2v0M2 8v0M3.8 3.8v0"

# Most pressing first.
MARKS = {
    "failed": Mark(
        "failed", "#cf2e3c", "M5.3 1.5h5.4l3.8 3.8v5.4l-3.8 3.8H5.3l-3.8-3.8V5.3zM6 6l4 4m0-4l-4 4"
    ),
    "interrupted": Mark("interrupted", "#cf2e3c", "M8 1.8l6.8 12H1.2zM8 6.5v3m0 2.2v0"),
    "running": Mark("running", "#2563d9", "M8 1.5a6.5 6.5 0 1 1-6.5 6.5M8 7.2a.8.8 0 1 0 .01 0"),
    "queued": Mark("queued", "#9a6700", _RING + "M8 4.8V8l2.2 1.4"),
    "cancelled": Mark("cancelled", "#687080", _RING + "M3.5 12.5l9-9"),
    "pending": Mark("pending", "#687080", _DOTS),
    "success": Mark("success", "#16834f", _RING + "M5.2 8.2l2 2l3.6-4"),
    "up_to_date": Mark("up to date", "#16834f", _RING + "M5.5 6.6h5m-5 2.8h5"),
    "skipped": Mark("skipped", "#687080", "M3 4l4 4l-4 4M9 4l4 4l-4 4"),
    "paused": Mark("paused", "#9a6700", _RING + "M6.4 5.8v4.4M9.6 5.8v4.4"),
}
