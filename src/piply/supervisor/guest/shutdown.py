"""Ends a call as an interpreter would end, without the milliseconds that tearing one down takes."""

from __future__ import annotations

import atexit
import gc
import io
import sys
from contextlib import suppress

from . import sources

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_BUFFERED = frozenset({io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom})
_preloaded_files: list[Any] = []


def remember_open_files() -> None:
    """Before the heap is frozen, which hides them."""
    _flush(files := _open_files())
    _preloaded_files.extend(files)


def flush_open_files() -> None:
    _flush(_open_files())


def finish() -> None:
    if "threading" in sys.modules:
        sys.modules["threading"]._shutdown()
    atexit._run_exitfuncs()
    flush_open_files()
    # Globals with finalizers: a gzip file writes its trailer, a temporary file goes.
    for name in list(sources.local_modules):
        sys.modules.pop(name, None)
    gc.collect()
    _flush([*_open_files(), *_preloaded_files])


def _open_files() -> list[Any]:
    return [each for each in gc.get_objects() if type(each) in _BUFFERED]


def _flush(files: list[Any]) -> None:
    for file in files:
        with suppress(OSError, ValueError):
            if file.writable():
                file.flush()
