"""A real Redis on loopback, and workers in folders of their own."""

import os
import signal
import socket
import subprocess
from contextlib import ExitStack

from tests.driver import Piply, eventually, program
from tests.servers import LOOPBACK, daemon, free_port

PASSWORD = "p@ss/w0rd"


class Redis:
    def __init__(self, folder, *options):
        self.folder, self.port = folder, free_port()
        self.url = f"redis://:p%40ss%2Fw0rd@{LOOPBACK}:{self.port}/0"
        self._options = [str(option).format(port=self.port) for option in options]
        self._running = ExitStack()
        folder.mkdir()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        argv = [program("redis-server"), "--bind", LOOPBACK, "--port", str(self.port), "--dir", self.folder]
        argv += ["--requirepass", PASSWORD, "--appendonly", "yes", "--save", "", *self._options]
        self._running.enter_context(daemon(argv, self.folder / "log", self._is_up, signal.SIGKILL))

    def kill(self):
        self._running.close()

    def ask(self, *command):
        argv = [program("redis-cli"), "-h", LOOPBACK, "-p", str(self.port), *command]
        env = os.environ | {"REDISCLI_AUTH": PASSWORD}
        return subprocess.run(argv, env=env, capture_output=True, text=True, check=True).stdout

    def history(self):
        """All that was ever written to it."""
        return b"".join(path.read_bytes() for path in self.folder.rglob("*.aof"))

    def _is_up(self):
        with socket.socket() as probe:
            listens = probe.connect_ex((LOOPBACK, self.port)) == 0
        return listens and "Ready to accept" in (self.folder / "log").read_text()


class Worker(Piply):
    """Its `root` is its workspace."""

    def serve(self, url, *arguments, queue="q", slots=2):
        self.name, self.log = self.root.name, self.root.with_suffix(".log")
        options = ("--queue", queue, "--concurrency", slots, "--name", self.name, *arguments)
        with self.log.open("w") as log:
            self.process = self.spawn("worker", *options, env={"PIPLY_BROKER": url}, stdout=log, stderr=log)


class Cluster(ExitStack):
    def __init__(self, folder, *redis_options):
        super().__init__()
        self.folder = folder
        self.redis = self.enter_context(Redis(folder / "redis", *redis_options))
        self.url = self.redis.url
        self.workers = []
        self.piply = self.project("project")
        self.callback(signal.signal, signal.SIGCHLD, signal.signal(signal.SIGCHLD, self._fail_on_a_crash))

    def _fail_on_a_crash(self, *_):
        """Ends whatever wait the test is in. A process that the test killed has a negative code."""
        for each in (*self.workers, *self.piply.controllers):
            assert (each.process.poll() or 0) <= 0, each.log.read_text()

    def project(self, name):
        piply = self.enter_context(Piply(self.folder / name))
        piply.env["PIPLY_BROKER"] = self.url
        return piply

    def worker(self, name, *arguments, **options):
        worker = self.enter_context(Worker(self.folder / name))
        worker.serve(self.url, *arguments, **options)
        self.workers.append(worker)
        return worker

    def write(self, name, text):
        """The same file on each machine."""
        for machine in (self.piply, *self.workers):
            machine.write(name, text)

    def holder(self, gate):
        """The worker on which a task waits at its gate, and the task's pid."""
        worker = eventually(lambda: next((each for each in self.workers if each.read(f"{gate}.pid")), None))
        return worker, worker.reached(gate)

    def ready(self, controller=None):
        """Wait until every worker takes tasks."""

        def names():
            status = controller.get("/api/status") if controller else self.piply.json("status")
            return {each["name"] for each in status["workers"] if each["state"] == "ready"}

        eventually(lambda: names() == {worker.name for worker in self.workers})
