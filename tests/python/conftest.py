import subprocess
import sys

import pytest

from tests.driver import own_imports


@pytest.fixture(autouse=True)
def here(piply, monkeypatch):
    """The project as the working directory."""
    monkeypatch.chdir(piply.root)
    with own_imports(piply.root):
        yield piply.root


@pytest.fixture
def script(piply):
    """Starts a Python file in the project."""

    def start(text, *arguments, name="flow.py"):
        piply.write(name, text)
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        piply.processes.append(subprocess.Popen([sys.executable, name, *arguments], text=True, **pipes))
        return piply.processes[-1]

    return start


@pytest.fixture
def python(script):
    """Runs a Python file in the project, and gives what it printed."""

    def run(text, *arguments, **options):
        process = script(text, *arguments, **options)
        stdout, stderr = process.communicate()
        assert process.returncode == 0, stderr
        return stdout

    return run
