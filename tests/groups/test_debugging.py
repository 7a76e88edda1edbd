import os
import pty
import select
import signal
import sys

import pytest

from tests.driver import eventually, is_alive, manifest

JOB = """
import array, os, threading

LIMIT = 7

class Row:
    def __init__(self, amount):
        self.amount = amount

def check(row, settings):
    lock, everything = threading.Lock(), dict(os.environ)
    raw, wide = settings["password"].encode(), settings["password"].encode("utf-32")
    raise ValueError(f"{row.amount} is over {LIMIT} for {settings['password']}")

def main(password="none"):
    outer = "from main"
    check(Row(41), {"password": password, "host": "db"})
"""


class Screen:
    """A command on a terminal of its own."""

    def __init__(self, piply, *arguments):
        self.keyboard, terminal = pty.openpty()
        self.process = piply.spawn(*arguments, stdin=terminal, stdout=terminal, stderr=terminal)
        os.close(terminal)
        self._unread = ""

    def until(self, text):
        while text not in self._unread:
            assert select.select([self.keyboard], [], [], 60)[0], self._unread
            self._unread += os.read(self.keyboard, 4096).decode()
        shown, _, self._unread = self._unread.partition(text)
        return shown

    def ask(self, line):
        os.write(self.keyboard, f"{line}\n".encode())
        return self.until("(Pdb) ")


@pytest.fixture
def screen(piply):
    piply.write("job.py", JOB)
    opened = []

    def open_screen(*arguments):
        opened.append(Screen(piply, *arguments))
        return opened[-1]

    yield open_screen
    for each in opened:
        os.close(each.keyboard)


@pytest.mark.parametrize("controller", [False, True])
def test_now_opens_pdb_in_the_failed_function(piply, screen, controller):
    piply.apply(manifest("p", tasks={"job": {"call": "job.py:main"}}))
    if controller:
        piply.start()
    session = screen("run", "p", "--debug", "now")
    assert "ValueError: 41 is over 7" in session.until("(Pdb) ")
    assert "42" in session.ask("p row.amount + 1")
    assert "True" in session.ask("p lock.acquire()")
    os.write(session.keyboard, b"print(6 * 111); any(each for each in iter(int, 1))\n")
    session.until("666")
    session.process.send_signal(signal.SIGINT)
    assert "KeyboardInterrupt" in session.until("(Pdb) ")
    session.ask("up")
    assert "from main" in session.ask("outer")
    os.write(session.keyboard, b"q\n")
    session.until("job: ValueError")
    assert session.process.wait() == 1
    assert not list(piply.state.glob("debug-*"))


def test_the_debugger_ends_with_the_command(piply, screen):
    piply.apply(manifest("p", tasks={"job": {"call": "job.py:main"}}))
    session = screen("run", "p", "--debug", "now")
    session.until("(Pdb) ")
    pid = int(session.ask("p 'pid', os.getpid(), 0").split(",")[-2])
    session.process.kill()
    assert eventually(lambda: not is_alive(pid))


def test_now_takes_commands_from_a_pipe_for_each_failure(piply, screen):
    tasks = {name: {"call": "job.py:main", "group": "g"} for name in "ab"}
    piply.apply(manifest("p", tasks=tasks))
    said = piply("run", "p", "--debug", "now", input="p LIMIT * 100\nc\np LIMIT * 1000\n", exit=1).stdout
    assert said.index("a failed") < said.index("700\n") < said.index("b failed") < said.index("7000\n")
    assert "--detach" in piply("run", "p", "--debug", "now", "--detach", exit=2).stderr


def test_later_saves_the_frames_without_secrets(piply, screen):
    secrets = {"APP_DB": "hunter2-hunter2", "OTHER_TOKEN": "never-named-token"}
    job = {"call": "job.py:main", "kwargs": {"password": "${secret:DB}"}}
    piply.apply(
        manifest("w", kind="Workspace", secrets={"backend": "env", "prefix": "APP_"}),
        manifest("p", tasks={"job": job}),
    )
    run = piply.run("p", "--debug", "later", env=secrets, exit=1)
    stored = b"".join(path.read_bytes() for path in piply.state.rglob("*") if path.is_file())
    for secret in secrets.values():
        assert secret.encode() not in stored
        assert secret.encode("utf-32-le") not in stored

    piply.write("job.py", "\n\n\n" + JOB.replace("is over", "was edited"))
    session = screen("debug", run["id"], "job")
    assert "41 is over 7 for ***" in session.until("(Pdb) ")
    assert "48" in session.ask("p row.amount + LIMIT")
    assert "{'password': '***', 'host': 'db'}" in session.ask("settings")
    assert "holds a secret" in session.ask("raw")
    assert "could not be saved" in session.ask("lock")
    assert "is over" in session.ask("ll")
    session.ask("up")
    assert "from main" in session.ask("outer")
    os.write(session.keyboard, b"q\n")
    assert session.process.wait() == 0


def test_later_opens_in_the_interpreter_of_the_task(piply, screen):
    python = piply.root / "env/bin/python"
    python.parent.mkdir(parents=True)
    python.symlink_to(os.path.realpath(sys.executable))
    piply.apply(manifest("p", tasks={"job": {"call": "job.py:main", "python": "env"}}))
    run = piply.run("p", "--debug", "later", exit=1)
    assert str(python) in piply("debug", run["id"], "job", input="import sys\nsys.executable\n").stdout
    assert "--debug later" in piply("debug", piply.run("p", exit=1)["id"], "job", exit=1).stderr
