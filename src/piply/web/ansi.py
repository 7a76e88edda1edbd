"""A log's lines as HTML. Colours become classes, and every other escape sequence is dropped."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from markupsafe import Markup, escape

_SEQUENCE = re.compile(
    r"\x1b(?:\[([0-9;:]{0,64})m|\[[0-?]*+[ -/]*+[@-~]|\][^\x07\x1b]*+(?:\x07|\x1b\\)?|[ -/]*+[0-~]?)"
)
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f]")
_SWITCHES = {1: "bold", 2: "dim", 3: "italic", 4: "underline"}
_SWITCHES_OFF = {22: {"bold", "dim"}, 23: {"italic"}, 24: {"underline"}}
_GREY = 8


class _Pen(NamedTuple):
    ink: int | None = None
    paper: int | None = None
    switches: frozenset[str] = frozenset()

    def classes(self) -> str:
        colours = (
            f"{name}{code}" for name, code in (("fg", self.ink), ("bg", self.paper)) if code is not None
        )
        return " ".join([*colours, *sorted(self.switches)])


def paint(lines: Iterable[str], find: str = "") -> list[Markup]:
    """Colours carry on from line to line. `find` is marked wherever it appears."""
    pen, painted = _Pen(), []
    wanted = re.compile(f"({re.escape(find)})", re.IGNORECASE) if find else None
    for line in lines:
        spans: list[str] = []
        for index, piece in enumerate(_SEQUENCE.split(line.rstrip("\r"))):
            if index % 2:
                pen = pen if piece is None else _changed(pen, piece)
                continue
            if "\r" in piece:  # a progress bar: only its last state stays
                spans, piece = [], piece.rpartition("\r")[2]
            if text := _marked(_CONTROL.sub("", piece), wanted):
                spans.append(text if pen == _Pen() else f'<span class="{pen.classes()}">{text}</span>')
        painted.append(Markup("".join(spans)))
    return painted


def _marked(text: str, wanted: re.Pattern[str] | None) -> str:
    pieces = map(escape, wanted.split(text) if wanted else [text])
    return "".join(f"<mark>{piece}</mark>" if index % 2 else piece for index, piece in enumerate(pieces))


def _changed(pen: _Pen, parameters: str) -> _Pen:
    codes = (int(code or 0) for code in parameters.replace("::", ":").replace(":", ";").split(";"))
    for code in codes:
        if code == 0:
            pen = _Pen()
        elif code in _SWITCHES:
            pen = pen._replace(switches=pen.switches | {_SWITCHES[code]})
        elif code in _SWITCHES_OFF:
            pen = pen._replace(switches=pen.switches - _SWITCHES_OFF[code])
        elif code // 10 in (3, 9):
            pen = pen._replace(ink=_colour(code, codes))
        elif code // 10 in (4, 10):
            pen = pen._replace(paper=_colour(code, codes))
    return pen


def _colour(code: int, rest: Iterator[int]) -> int | None:
    """One of eight hues, or grey. The Content-Security-Policy allows no colour outside the style sheet."""
    if code % 10 != 8:
        return _GREY if code in (90, 100) else code % 10 if code % 10 < 8 else None
    if next(rest, 0) == 2:
        return _hue([next(rest, 0) for _ in range(3)])
    number = next(rest, 0)
    if number < 16:
        return number if number == _GREY else number % 8
    return _GREY if number >= 232 else _hue([(number - 16) // step % 6 for step in (36, 6, 1)])


def _hue(levels: list[int]) -> int:
    """Red, green and blue are the bits of an ANSI colour's number."""
    return sum(1 << bit for bit, level in enumerate(levels) if 2 * level > max(levels))
