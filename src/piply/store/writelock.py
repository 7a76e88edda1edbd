"""One writer at a time, queued by the kernel. SQLite's own writers poll, and starve beside a busy runner."""

import _signal  # type: ignore[import-not-found]  # `signal` would make an enum of each mask, at every commit
import fcntl
import os
import threading
from contextlib import ExitStack, suppress
from pathlib import Path

_PATIENCE = 5.0


def take(folder: Path) -> ExitStack:
    """Wait for the lock, which is held until the result is closed."""
    with ExitStack() as held:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            _wait_for(descriptor, folder)
            # Ctrl-Z takes effect after the write, or the suspended command would hold up all others.
            mask = _signal.pthread_sigmask(_signal.SIG_BLOCK, [_signal.SIGTSTP])
            held.callback(_signal.pthread_sigmask, _signal.SIG_SETMASK, mask)
        finally:
            held.callback(os.close, descriptor)
        return held.pop_all()


def _wait_for(descriptor: int, folder: Path) -> None:
    with suppress(BlockingIOError):
        return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    complaint = threading.Timer(_PATIENCE, _complain, [folder])
    complaint.daemon = True
    with suppress(RuntimeError):  # out of threads
        complaint.start()
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
    finally:
        complaint.cancel()


def _complain(folder: Path) -> None:
    import logging

    pid = _holder(folder)
    logging.getLogger("piply").warning(
        "Waiting for %s, which is writing to %s. If it was suspended, resume it or end it: nothing is lost.",
        f"pid {pid}" if pid else "another piply process",
        folder,
    )


def _holder(folder: Path) -> str | None:
    with suppress(OSError):  # only Linux tells
        inode = folder.stat().st_ino
        for line in Path("/proc/locks").read_text().splitlines():
            match line.split():
                case [_, "FLOCK", _, "WRITE", pid, file, *_] if file.endswith(f":{inode}"):
                    return pid
    return None
