"""No time is reported for work that wasn't done."""

import time


class NotMeasuredError(Exception):
    """A tool could not be installed, failed, or did other work than it was given."""


def expect(what, found, wanted):
    if found != wanted:
        raise NotMeasuredError(f"{what}: expected {wanted!r:.100}, found {found!r:.100}")


def wait_for(what, condition, seconds=120, pause=0.01):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise NotMeasuredError(f"waited {seconds:.0f} s for {what}")
        time.sleep(pause)
    return value
