import subprocess
import sys

import pytest


@pytest.fixture(autouse=True)
def here(piply, monkeypatch):
    """The project as the working directory. What a test imports from it is forgotten afterwards."""
    monkeypatch.chdir(piply.root)
    monkeypatch.setattr(sys, "path", [str(piply.root), *sys.path])
    yield piply.root
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__")).startswith(str(piply.root)):
            del sys.modules[name]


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
