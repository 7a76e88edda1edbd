"""When tasks really ran: each writes the time to a file, so no tool's own clock is taken on trust."""

import itertools

from tests.benchmarks import work
from tests.benchmarks.checks import wait_for


class Stamps:
    def __init__(self, folder):
        self._file = folder / "stamps"
        self._file.touch()

    def pipeline(self, **keys):
        return work.fan(1, work.shell(f"date +%s.%N >> '{self._file}'"), **keys)

    def since(self, instant):
        return [stamp for stamp in map(float, self._file.read_text().split()) if stamp >= instant]

    def delay(self, instant, count=1, seconds=120):
        """How long after an instant the `count`th task ran."""
        wait_for(f"{count} tasks to run", lambda: len(self.since(instant)) >= count, seconds, pause=0.05)
        return sorted(self.since(instant))[count - 1] - instant


def phases(tool):
    """Pauses that spread events evenly over a tool's polling cycle, beginning with its middle."""
    golden = (5**0.5 - 1) / 2
    return ((0.5 + step * golden) % 1 * tool.poll_seconds for step in itertools.count())
