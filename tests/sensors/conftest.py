import json

import pytest

from piply.cli.apply import apply_quietly
from piply.controller.reconciler import Loop
from piply.controller.sensors import Sensors
from piply.operations import sensors
from piply.store import events
from tests.driver import eventually, manifest, shell


class Watching:
    """The real reconciler on the sensor `s` of the pipeline `job`. Its runs are queued, and stay so."""

    def __init__(self, piply):
        self.piply = piply
        self.project = piply.project()
        self.loop = None

    def apply(self, sensor, command="true", *others, **pipeline):
        sensor = {"interval": "30ms", **sensor}
        if sensor["type"] == "file_sensor":
            sensor.setdefault("settle", "50ms")
        text = manifest("job", sensors={"s": sensor}, tasks={"work": shell(command)}, **pipeline)
        apply_quietly(self.project, self.piply.write("pipelines.yaml", text + "".join(others)), silent=True)
        return self.wake()

    def wake(self):
        if self.loop:
            self.loop.wake()
        return self

    def start(self):
        self.loop = Loop(self.project, Sensors(self.project))
        self.loop.start()
        return self

    def stop(self):
        if self.loop:
            self.loop.stop()
            self.loop.join()
            assert self.loop.failures == 0
        self.loop = None
        return self

    def until(self, status):
        return eventually(
            lambda: (found := sensors.search(self.project, "job")[0])["status"] == status and found
        )

    def said(self, reason, count=1):
        def messages():
            return [e.message for e in events.newest(self.project.db, limit=100) if e.reason == reason][::-1]

        return eventually(lambda: len(found := messages()) >= count and found)

    def queued(self):
        rows = self.project.db.column("SELECT inputs FROM runs WHERE pipeline_id = 'job' ORDER BY number")
        return [json.loads(inputs)["sensor"] for inputs in rows]

    def runs(self, count):
        """What each run was given, once there are this many."""
        eventually(lambda: len(self.queued()) >= count)
        return [run["values"] for run in self.queued()]

    def names(self, count):
        return [[path.rpartition("/")[2] for path in run["sensor_files"]] for run in self.runs(count)]

    def stored(self):
        return "\n".join(self.project.db.connection.iterdump())


@pytest.fixture
def watching(piply):
    watching = Watching(piply)
    yield watching
    watching.stop().project.close()
