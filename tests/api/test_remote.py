"""A remote call gives what the local one gives."""

import socket

import pytest

from piply.errors import InputError, NotFoundError, PiplyError
from piply.operations import control, launch, pipelines, runs
from piply.operations.remote import Remote
from tests.driver import manifest, shell


@pytest.fixture
def remote(http):
    mapped = manifest("a", labels={"team": "x"}, entities={"day": ["é ?#%"]}, tasks={"t": shell("true")})
    http.post("/api/apply", content=mapped).raise_for_status()
    with Remote(str(http.base_url), "secret") as remote:
        yield remote


def test_results_are_the_same(remote, project):
    [task] = remote.call(pipelines.tasks, "a")
    run = remote.call(launch.run_task, "a", task["id"], params={"n": "1"}, tenant_id="a&b")

    assert remote.call(runs.search, None, "queued", tenant_id="a&b") == [run] == runs.search(project)
    assert remote.call(pipelines.search, "team in (x, y)") == pipelines.search(project)


def test_errors_are_the_same(remote, project):
    def failure(call):
        with pytest.raises(PiplyError) as caught:
            call()
        return caught.type, str(caught.value)

    assert failure(lambda: remote.call(launch.run, "aa")) == failure(lambda: launch.run(project, "aa"))
    assert failure(lambda: remote.call(pipelines.search, "(")) == failure(
        lambda: pipelines.search(project, "(")
    )
    for name in ("a/tasks", "..", ""):
        assert failure(lambda name=name: remote.call(pipelines.show, name))[0] is NotFoundError
    with pytest.raises(InputError, match="local only"):
        remote.call(control.stop, "leave")


def test_the_command_line_works_from_afar(http, piply, tmp_path):
    env = {"PIPLY_SERVER": str(http.base_url), "PIPLY_API_TOKEN": "secret", "USER": "zoë"}
    good = manifest("a", tasks={"t": shell("true")})

    assert "pipeline/a created" in piply("apply", "-f", "-", input=good, env=env, cwd=tmp_path).stdout
    assert "-:7: " in piply("apply", "-f", "-", input=manifest("a", taks={}), env=env, exit=1).stderr
    assert "Set PIPLY_API_TOKEN" in piply("list", env={**env, "PIPLY_API_TOKEN": "wrong"}, exit=1).stderr
    assert http.get("/api/revisions").json()[0]["author"] == "zoë (api)"


def test_a_server_that_is_down_is_named_without_its_password():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        with Remote(f"http://ada:hunter2@{address}") as remote, pytest.raises(PiplyError) as caught:
            remote.call(runs.search)

    assert str(caught.value).startswith(f"cannot reach http://{address}: ")
