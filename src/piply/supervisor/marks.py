"""Finds every process of a task, whatever became of its parent and its session. Also runs on Python 3.9.

A task bears a number that its descendants inherit, so no pid is ever remembered or trusted. Linux
carries it in RLIMIT_LOCKS, which the kernel has not enforced since 2.4 and which survives `env -i`
as well as a fork without exec. Elsewhere it is an environment variable, which `ps` shows.
"""

from __future__ import annotations

import os
import resource
import sys
from contextlib import suppress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Container

_VARIABLE = "PIPLY_MARK"
_RLIMIT_LOCKS = 10
_MODULUS = 0x5851F42D4C957F2D  # Any odd number without a pattern that fits a limit.
HELPERS = ""
"""Stands for a key in the mark of a supervisor's helpers."""


def of(supervisor_id: str, key: str) -> int:
    return int.from_bytes(f"{supervisor_id}/{key}".encode(), "big") % _MODULUS


if sys.platform == "linux":
    _INHERITED, _CEILING = resource.getrlimit(_RLIMIT_LOCKS)

    def wear(mark: int | None) -> dict[str, str]:
        """Mark what this process starts from now on. Gives the variables that those must also get."""
        # Under a finite ceiling, tasks are known by their process group alone.
        if _CEILING == resource.RLIM_INFINITY:
            resource.setrlimit(_RLIMIT_LOCKS, (_INHERITED if mark is None else mark, _CEILING))
        return {}

    def find(wanted: Container[int]) -> dict[int, list[int]]:
        """The live pids that bear each mark."""
        found: dict[int, list[int]] = {}
        for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
            with suppress(OSError):  # It just ended, or is another user's.
                mark = resource.prlimit(pid, _RLIMIT_LOCKS)[0]
                if mark in wanted and not _is_zombie(pid):
                    found.setdefault(mark, []).append(pid)
        return found

    def _is_zombie(pid: int) -> bool:
        with open(f"/proc/{pid}/stat", "rb") as status:
            return status.read().rpartition(b") ")[2].startswith(b"Z")

else:

    def wear(mark: int | None) -> dict[str, str]:
        return {} if mark is None else {_VARIABLE: str(mark)}

    def find(wanted: Container[int]) -> dict[int, list[int]]:
        return find_with_ps(wanted)


def find_with_ps(wanted: Container[int]) -> dict[int, list[int]]:
    """Those whose environment bears a mark, with their descendants."""
    import re
    import subprocess

    listing = subprocess.run(["/bin/ps", "axeww", "-o", "pid=,ppid=,stat=,command="], capture_output=True)
    found: dict[int, list[int]] = {}
    children: dict[int, list[int]] = {}
    for pid, parent, command in re.findall(rb"(?m)^ *(\d+) +(\d+) +[^Z ]\S* (.*)", listing.stdout):
        worn = re.search(rb" %b=(\d+)" % _VARIABLE.encode(), command)
        if worn and int(worn[1]) in wanted:
            found.setdefault(int(worn[1]), []).append(int(pid))
        else:
            children.setdefault(int(parent), []).append(int(pid))
    for pids in found.values():
        for pid in pids:
            pids.extend(children.pop(pid, ()))
    return found


def send(pid: int, signal: int) -> None:
    """Signal a process, or a group by its negative id, if it is still there."""
    with suppress(ProcessLookupError, PermissionError):
        os.kill(pid, signal)
