"""Describes an exception as its author would see it in a script of their own."""

from __future__ import annotations

import os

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
    while frames and f"{os.sep}asyncio{os.sep}" in frames[0].filename:
        del frames[0]
    report.stack[:] = frames
    return "".join(report.format())


def _is_machinery(filename: str) -> bool:
    return filename.startswith((_OUR_FOLDER, "<frozen importlib"))
