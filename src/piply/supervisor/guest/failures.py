"""Describes an exception as its author would see it in a script of their own."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import TracebackType

_OUR_FOLDER = os.path.dirname(__file__)


def summarise(error: BaseException) -> str:
    try:
        message = str(error)
    except Exception:
        message = ""
    return f"{type(error).__name__}: {message}" if message else type(error).__name__


def format_traceback(error: BaseException) -> str:
    import traceback

    report = traceback.TracebackException.from_exception(error)
    frames = [frame for frame in report.stack if not _is_machinery(frame.filename)]
    while frames and _leads_in(frames[0].filename):
        del frames[0]
    report.stack[:] = frames
    return "".join(report.format())


def own_frames(error: BaseException) -> TracebackType | None:
    """Its traceback, from the first frame of the author's code."""
    frames = error.__traceback__
    while frames and frames.tb_next and _leads_in(frames.tb_frame.f_code.co_filename):
        frames = frames.tb_next
    return frames


def _leads_in(filename: str) -> bool:
    return _is_machinery(filename) or f"{os.sep}asyncio{os.sep}" in filename


def _is_machinery(filename: str) -> bool:
    return filename.startswith((_OUR_FOLDER, "<frozen importlib"))
