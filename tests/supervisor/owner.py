"""The least that an owner of a supervisor must do."""

import json
import os
import select
import subprocess
import sys
import textwrap

from piply.supervisor.client import Supervisor
from piply.supervisor.protocol import Call, Command, Job
from tests.driver import eventually

WAIT_FOR_GO = "while [ ! -e go ]; do sleep 0.02; done"


def sh(script, **options):
    return Command(["sh", "-c", script], **options)


def value(ended):
    assert ended.status == "success", ended
    return json.loads(ended.output.json)


def collect(supervisor, exits, keys):
    def arrived():
        supervisor.flush()
        if (descriptor := supervisor.fileno()) is not None and not exits.keys() >= set(keys):
            select.select([descriptor], [], [], 0.2)
        for ended in supervisor.poll():
            assert ended.key not in exits
            exits[ended.key] = ended
        return exits.keys() >= set(keys)

    eventually(arrived)
    return [exits[key] for key in keys]


def pid_of(supervisor_id):
    listing = subprocess.run(["ps", "axww", "-o", "pid=,command="], capture_output=True, text=True).stdout
    return next((int(line.split()[0]) for line in listing.splitlines() if line.endswith(supervisor_id)), None)


class Owner:
    def __init__(self, root):
        self.root = root
        self.state = root / ".piply"
        self.state.mkdir(parents=True)
        self.supervisor = Supervisor.spawn(self.state)
        self.keys = []
        self.exits = {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        (self.root / "go").touch()
        for key in self.keys:
            self.supervisor.cancel(key)
        self.supervisor.close()

    def job(self, action, env=None, **options):
        self.keys.append(key := f"run/{len(self.keys)}.1")
        return Job(key, action, **{"cwd": str(self.root), "env": {**os.environ, **(env or {})}, **options})

    def start(self, action, **options):
        self.supervisor.start(job := self.job(action, **options))
        self.supervisor.flush()
        return job.key

    def wait(self, *keys):
        exits = collect(self.supervisor, self.exits, keys)
        self.supervisor.acknowledge(keys)
        return exits

    def run(self, action, **options):
        return self.wait(self.start(action, **options))[0]

    def script(self, source, name="job.py", python=sys.executable):
        """Write a file, and give a maker of calls to its functions."""
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(source))
        return lambda function, *args, **more: Call(python, function, path=str(path), args=args, **more)

    def log(self, key):
        path = self.state / "runs" / f"{key}.log"
        return path.read_text(errors="surrogateescape") if path.exists() else ""

    def pid(self, name):
        """The pid that a task writes to this file, once it has."""
        path = self.root / name
        return int(eventually(lambda: path.exists() and path.read_text()))
