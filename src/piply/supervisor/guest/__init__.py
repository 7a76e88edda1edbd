"""The code that runs inside a user's interpreter: Python 3.9 or later, where piply may not be installed.

It uses the standard library alone, and imports its neighbours by relative names.
"""

from __future__ import annotations

import os
import sys

# The folder above is imported under a name of its own, so that it is on nobody's `sys.path`.
_BOOT = """import sys
sys.path[:] = filter(None, sys.path)
sys.modules["_piply"] = type(sys)("_piply")
sys.modules["_piply"].__path__ = [sys.argv.pop(1)]
__import__("_piply.guest.{0}").guest.{0}.main()"""


def command(python: str, module: str) -> list[str]:
    """Runs the `main` of one of these modules."""
    utf8 = ["-X", "utf8"] * sys.flags.utf8_mode  # Under an ASCII locale, jobs still hold any text.
    return [python, "-u", *utf8, "-c", _BOOT.format(module), os.path.dirname(os.path.dirname(__file__))]


def signature(path: str) -> tuple[int, ...]:
    """Changes whenever the file or folder is edited or replaced."""
    try:
        status = os.stat(path)
    except OSError:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
