from contextlib import ExitStack

import httpx
import pytest

from piply.api.server import Server


@pytest.fixture
def project(piply):
    project = piply.project()
    project.create()
    yield project
    project.close()


@pytest.fixture
def serve(project, monkeypatch):
    """Serves the project with nothing that runs tasks. Gives a client that holds no credential."""
    with ExitStack() as stack:

        def start(loops=(), **environment):
            for name, value in environment.items():
                monkeypatch.setenv(name, value)
            server = Server(project, "127.0.0.1", 0, loops=loops)
            server.start()
            stack.callback(server.stop)
            return stack.enter_context(httpx.Client(base_url=server.url, timeout=60, trust_env=False))

        yield start


@pytest.fixture
def http(serve):
    """A client that may write."""
    client = serve(PIPLY_API_TOKEN="secret")
    client.headers["Authorization"] = "Bearer secret"
    return client
