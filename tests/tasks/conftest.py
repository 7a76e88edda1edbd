import pytest

from piply.operations import logs
from tests.driver import manifest


class Outcome:
    """A finished run, asked about by task id."""

    def __init__(self, piply, run):
        self.piply, self.run, self.id = piply, run, run["id"]

    def output(self, task):
        assert self.run["tasks"][task]["status"] == "success", (self.run["tasks"][task], self.log(task))
        return self.piply.output(self.run, task)

    def failure(self, task):
        """Why the task failed: one line, and no traceback in its log either."""
        found = self.run["tasks"][task]
        assert found["status"] == "failed", found
        assert "\n" not in found["reason"]
        assert "Traceback" not in self.log(task)
        return found["reason"]

    def log(self, task):
        return "".join(chunk["text"] for chunk in logs.read(self.piply.project(), self.id, task)["chunks"])


@pytest.fixture
def run_tasks(piply):
    """Apply a pipeline of these tasks, and run it."""

    def run(tasks, *arguments, workspace=None, env=None, **spec):
        shared = manifest("shared", "Workspace", **workspace) if workspace else ""
        piply.apply(shared, manifest("flow", tasks=tasks, **spec))
        return Outcome(piply, piply.run("flow", *arguments, exit=None, env=env))

    return run
