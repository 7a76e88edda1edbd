import os
import time

import pytest
from hypothesis import settings

from tests.driver import Piply
from tests.servers import certificate, http, postgres, smtp, sshd  # noqa: F401

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _no_outside_settings(monkeypatch):
    for name in [name for name in os.environ if name.startswith("PIPLY_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def piply(tmp_path):
    """The command, in an empty project whose path has a space."""
    with Piply(tmp_path / "my project") as driver:
        yield driver


class Clock:
    """Stands still until a test moves it."""

    def __init__(self):
        self.now = time.time()

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()
