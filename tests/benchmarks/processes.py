"""Timed commands, servers on loopback, and what their processes use."""

import ctypes
import os
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import httpx
import psutil

from tests.benchmarks.checks import NotMeasuredError, wait_for
from tests.servers import LOOPBACK, free_port

COMMAND_LIMIT = 300
_PR_SET_CHILD_SUBREAPER = 36
_SETTINGS = ("PIPLY_", "RUNRAIL_", "PLOOMBER_", "PYTHON", "MAKE", "COVERAGE_")


class Finished(NamedTuple):
    seconds: float
    output: Path

    @property
    def text(self):
        return self.output.read_text()


@contextmanager
def adopting_orphans():
    """Processes that detach, as piply's supervisor does, stay our children: counted, and ended with us."""
    if ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
        raise OSError("cannot become a subreaper")
    try:
        yield
    finally:
        while orphans := psutil.Process().children():
            for orphan in orphans:
                orphan.kill()
                orphan.wait()


def run(argv, folder, env=None):
    """Time a whole command, which must succeed."""
    output = folder / "command.out"
    started = time.perf_counter()
    with background(argv, folder, env, output) as process:
        # Not wait(timeout), which polls and so rounds the time up.
        limit = threading.Timer(COMMAND_LIMIT, _stop, [process])
        limit.start()
        try:
            process.wait()
            seconds = time.perf_counter() - started
        finally:
            limit.cancel()
    if process.returncode:
        raise _failure(process, output)
    return Finished(seconds, output)


@contextmanager
def serve(argv, folder, ready_path, env=None):
    """Run a server on a free port, and give an HTTP client of it."""
    port, output = free_port(), folder / "server.out"
    with (
        background([*argv, "--host", LOOPBACK, "--port", str(port)], folder, env, output) as process,
        httpx.Client(base_url=f"http://{LOOPBACK}:{port}", timeout=120, trust_env=False) as client,
    ):

        def is_ready():
            if process.poll() is not None:
                raise _failure(process, output)
            with suppress(httpx.ConnectError):
                return client.get(ready_path).is_success

        wait_for(f"{ready_path} to answer", is_ready, pause=0.05)
        yield client


def timed_get(client, path):
    """The seconds that a request took, and its answer, which must be a success."""
    if not path.startswith(("/api/", "/healthz", "/metrics")):
        path += f"?{time.monotonic_ns()}"  # or a page would be the rendering of the request before
    started = time.perf_counter()
    response = client.get(path)
    seconds = time.perf_counter() - started
    if not response.is_success:
        raise NotMeasuredError(f"answered {response.status_code}")
    return seconds, response


@contextmanager
def background(argv, folder, env, output):
    # Every tool runs with its default settings, whatever the caller's shell has set.
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(_SETTINGS)}
    with output.open("wb") as file:
        process = subprocess.Popen(
            argv, cwd=folder, env=inherited | (env or {}), stdin=subprocess.DEVNULL, stdout=file, stderr=file
        )
    try:
        yield process
    finally:
        _stop(process)


def _stop(process):
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(5)
    process.kill()
    process.wait()


def _failure(process, output):
    with output.open("rb") as file:
        file.seek(max(0, output.stat().st_size - 200))
        ending = " ".join(file.read().decode(errors="replace").split())
    return NotMeasuredError(f"{Path(process.args[0]).name} exited with {process.returncode}: {ending}")


def memory(folder):
    """The PSS, in bytes, of all that was started in or below a folder."""
    return _total(folder, lambda process: process.memory_full_info().pss)


def cpu_seconds(folder):
    return _total(folder, lambda process: sum(process.cpu_times()[:4]))


def descriptors(folder):
    return _total(folder, psutil.Process.num_fds)


def threads(folder):
    """Of all processes, so a leaked process counts too."""
    return _total(folder, psutil.Process.num_threads)


def _total(folder, figure):
    family, total = [], 0
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            if Path(child.cwd()).is_relative_to(folder):
                family += [child, *child.children(recursive=True)]
    for process in family:
        with suppress(psutil.Error):
            total += figure(process)
    return total


@contextmanager
def memory_readings(folder):
    """A list that grows by a reading every 50 ms."""
    readings, done = [], threading.Event()

    def read():
        while not done.wait(0.05):
            readings.append(memory(folder))

    reader = threading.Thread(target=read)
    reader.start()
    try:
        yield readings
    finally:
        done.set()
        reader.join()
        readings.append(memory(folder))
