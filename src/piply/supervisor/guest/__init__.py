"""The code that runs inside a user's interpreter: Python 3.9 or later, where piply may not be installed.

It uses the standard library alone, and imports its neighbours by relative names.
"""

from __future__ import annotations

import os


def signature(path: str) -> tuple[int, ...]:
    """Changes whenever the file or folder is edited or replaced."""
    try:
        status = os.stat(path)
    except OSError:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
