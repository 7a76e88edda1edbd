"""Drives the installed `piply` command as a user would."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import textwrap
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
import yaml

from piply.operations.project import Project
from piply.store.folder import StateFolder

COMMAND = str(Path(sys.executable).with_name("piply"))
REPOSITORY = Path(__file__).parent.parent


def eventually(condition, timeout=60):
    """Wait for a condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


def program(name, *folders):
    """The path of a program that a test needs. Without it the test is skipped, or fails in CI."""
    found = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], *map(str, folders)]))
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return found


def as_ordinary_user():
    """A prefix for a command that permissions must bind: root gives up its capabilities."""
    return [program("setpriv"), "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []


def under(piply, wrapper, *arguments):
    """Run a command through a wrapper that hinders it."""
    done = subprocess.run(
        [*wrapper, COMMAND, *arguments], cwd=piply.root, capture_output=True, text=True, timeout=120
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done


@contextmanager
def own_imports(folder):
    """Let this process import from a project, and forget what it imported afterwards."""
    path = sys.path[:]
    sys.path.insert(0, str(folder))
    try:
        yield
    finally:
        sys.path[:] = path
        for name, module in list(sys.modules.items()):
            if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(folder)):
                del sys.modules[name]


def ps(pid, column):
    listing = ["ps", "-ww", "-o", f"{column}=", "-p", str(pid)]
    return subprocess.run(listing, capture_output=True, text=True).stdout


def is_alive(pid):
    return ps(pid, "stat").strip()[:1] not in ("", "Z")


def suspend(process):
    process.send_signal(signal.SIGSTOP)
    os.waitpid(process.pid, os.WUNTRACED)


def git(folder, *arguments):
    identity = ("-c", "user.name=Ada", "-c", "user.email=ada@example.com", "-c", "commit.gpgSign=false")
    command = [program("git"), "-C", folder, *identity, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def manifest(name, kind="Pipeline", labels=None, **spec):
    metadata = {"name": name, **({"labels": labels} if labels else {})}
    document = {"apiVersion": "piply/v1", "kind": kind, "metadata": metadata, "spec": spec}
    return "---\n" + yaml.safe_dump(document, sort_keys=False, allow_unicode=True)


def shell(command, *depends_on, **keys):
    """A cli task."""
    return {
        "type": "cli",
        "command": command,
        **({"depends_on": list(depends_on)} if depends_on else {}),
        **keys,
    }


def gate(name):
    """A command that writes its pid to NAME.pid, then waits for the file NAME.open."""
    return f"echo $$ > {name}.pid; until [ -e {name}.open ] || [ ! -e {name}.pid ]; do sleep 0.02; done"


class Controller:
    """A running `piply start`."""

    def __init__(self, piply, arguments, env):
        self.log = piply.root.parent / f"controller-{len(piply.processes)}.log"
        with self.log.open("w") as log:
            self.process = piply.spawn("start", "--port", "0", *arguments, env=env, stdout=log, stderr=log)
        self.url = eventually(self._address)
        self.token = env.get("PIPLY_API_TOKEN") or (piply.state / "token").read_text().strip()
        self.http = httpx.Client(base_url=self.url, timeout=60, trust_env=False)
        self.authorized = {"Authorization": f"Bearer {self.token}"}

    def _address(self):
        assert self.process.poll() is None, self.log.read_text()
        return next(iter(re.findall(r"http://[\d.]+:\d+", self.log.read_text())), None)

    def get(self, path, **query):
        return self.http.get(path, params=query, headers=self.authorized).raise_for_status().json()

    def post(self, path, **body):
        return self.http.post(path, json=body, headers=self.authorized).raise_for_status().json()

    def finished(self, run_id):
        """The run, once it has ended."""
        return eventually(lambda: (run := self.get(f"/api/runs/{run_id}"))["ended_at"] and run)

    def kill(self):
        self.process.kill()
        self.process.wait()


class Piply:
    def __init__(self, root):
        self.root = root
        self.state = root / ".piply"
        self.env = {}
        self.processes = []
        self.controllers = []
        root.mkdir(parents=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for controller in self.controllers:
            controller.http.close()
        for process in self.processes:
            with process:
                process.kill()
        for waiting in self.root.glob("*.pid"):
            waiting.unlink()  # lets a gated task end

    def __call__(self, *arguments, exit=0, env=None, input=None, cwd=None):
        """Run a command to its end. It must exit as expected (None: anyhow), with no traceback of ours."""
        process = self.spawn(*arguments, env=env, cwd=cwd, stdin=subprocess.PIPE)
        stdout, stderr = process.communicate(input, timeout=120)
        assert exit in (None, process.returncode), f"exit {process.returncode}\n{stdout}\n{stderr}"
        assert "piply/cli/__init__.py" not in stderr, stderr
        return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)

    def spawn(self, *arguments, env=None, cwd=None, **streams):
        process = subprocess.Popen(
            [COMMAND, *map(str, arguments)],
            cwd=cwd or self.root,
            env={**os.environ, **self.env, **(env or {})},
            encoding="utf-8",
            errors="surrogateescape",
            **{"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams},
        )
        self.processes.append(process)
        return process

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "-o", "json", **options).stdout)

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text), encoding="utf-8")
        return path

    def read(self, name):
        """A file's text, or nothing while it does not exist."""
        path = self.root / name
        return path.read_text(encoding="utf-8") if path.exists() else ""

    def reached(self, name):
        """The pid of a task, once it waits at its gate."""
        return int(eventually(lambda: self.read(f"{name}.pid").strip()))

    def apply(self, *manifests):
        """Apply these as `pipelines.yaml`, so that tasks run in the project folder."""
        self.write("pipelines.yaml", "".join(map(textwrap.dedent, manifests)))
        return self("apply", "-f", "pipelines.yaml")

    def run(self, *arguments, **options):
        """`piply run`, and the finished run with its tasks by id."""
        return by_task(self.json("run", *arguments, **options))

    def output(self, run, task_id):
        """A task's output, as it is shown."""
        from piply.operations import runs

        return runs.output(self.project(), run["id"], task_id)["value"]

    def start(self, *arguments, env=None):
        self.controllers.append(Controller(self, arguments, {**self.env, **(env or {})}))
        return self.controllers[-1]

    def project(self, **options):
        """The same state in this process, for tests that inject a clock."""
        return Project(StateFolder(self.state), **options)


def by_task(run):
    return {**run, "tasks": {task["id"]: task for task in run["tasks"]}}


def statuses(run):
    return {name: task["status"] for name, task in run["tasks"].items()}
