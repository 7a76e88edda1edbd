"""A byte-compiled virtual environment for each tool, kept under .bench/."""

import subprocess
import sys
import time
from pathlib import Path

from tests.benchmarks.checks import NotMeasuredError

REPOSITORY = Path(__file__).resolve().parents[2]
HOME = REPOSITORY / ".bench"
_install_times = []


class Environment:
    def __init__(self, name, *install_arguments):
        self.path = HOME / "environments" / name
        self._own = install_arguments
        self._installed = set()

    def program(self, name):
        self.install()
        return str(self.path / "bin" / name)

    def install(self, *extras):
        """Install the tool, and any further requirements, once a benchmark run."""
        if not (self.path / "bin" / "python").exists():
            _uv("venv", "--clear", "--python", sys.executable, self.path)
        for arguments in (self._own, extras):
            if arguments and arguments not in self._installed:
                _uv("pip", "install", "--compile-bytecode", "--python", self.path, *arguments)
                self._installed.add(arguments)


def clock():
    """Seconds that stand still during installs."""
    return time.monotonic() - sum(_install_times)


def _uv(*arguments):
    started = time.monotonic()
    done = subprocess.run([sys.executable, "-m", "uv", "--quiet", *arguments], capture_output=True, text=True)
    _install_times.append(time.monotonic() - started)
    if done.returncode:
        raise NotMeasuredError(f"could not be installed: {' '.join(done.stderr.split())[-300:]}")
