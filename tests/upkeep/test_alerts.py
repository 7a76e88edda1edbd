"""Who hears of a failure, when, and how often."""

import json
import socket
import threading

import pytest

from piply.controller.alerts import Alerts
from piply.operations import status
from piply.store import events
from tests.driver import eventually, manifest, shell

SWITCHED = {"step": shell("test -e fixed")}


def heard(http):
    return [json.loads(request.body)["reason"] for request in http.requests]


def test_one_message_for_the_first_failure_and_one_for_the_recovery(piply, http):
    piply.apply(manifest("flow", notify=f"{http.url}/hook", retry={"attempts": 1}, tasks=SWITCHED))

    last_try = piply.run("flow", exit=1)
    piply("run", "flow", exit=1)
    piply.write("fixed", "")
    piply("run", "flow")
    piply("run", "flow")

    assert heard(http) == ["RunFailed", "RunRecovered"]
    first = json.loads(http.requests[0].body)
    assert first["message"] == f"run {last_try['id']} failed: step: exited with code 1"
    assert (first["pipeline_id"], http.requests[0].headers["Content-Type"]) == ("flow", "application/json")


def test_each_kind_of_target_gets_the_text_as_text(piply, http):
    piply.write("work.py", "def fail(): raise ValueError('<!channel> [x](y) & {ds}')")
    targets = [{"url": f"{http.url}/{name}", "format": name} for name in ("slack", "teams")]
    targets.append(f"{http.url.replace('http', 'json')}/apprise")
    piply.apply(manifest("flow", notify=targets, tasks={"step": {"path": "work.py", "function": "fail"}}))

    piply("run", "flow", exit=1)

    slack, teams, apprise = (json.loads(request.body) for request in http.requests)
    assert slack["text"].endswith("&lt;!channel&gt; [x](y) &amp; {ds}")
    (card,) = teams["attachments"]
    run = card["content"]["body"][1]["inlines"][0]
    assert (run["type"], run["text"].endswith("<!channel> [x](y) & {ds}")) == ("TextRun", True)
    assert apprise["title"] == "pipeline/flow failed"


def test_delivery_is_retried_in_order_and_never_shows_the_url(piply, http, clock, monkeypatch):
    monkeypatch.setenv("HOOK", f"{http.url}/very-secret-path")
    http.replies["/very-secret-path"] = (503, "")
    piply.apply(
        manifest("all", "Workspace", notify="${secret:HOOK}", secrets={"backend": "env", "keys": ["HOOK"]}),
        manifest("flow", tasks=SWITCHED),
    )
    piply("run", "flow", exit=1)
    piply.write("fixed", "")
    piply("run", "flow")
    project = piply.project(clock=clock)
    (trouble,) = status.show(project)["troubles"]
    assert "answered 503" in trouble["message"]
    assert set(heard(http)) == {"RunFailed"}

    http.requests.clear()
    del http.replies["/very-secret-path"]
    clock.now += 3600

    assert Alerts(project).reconcile(clock.now) is None
    assert heard(http) == ["RunFailed", "RunRecovered"]
    assert status.show(project)["troubles"] == []
    files = [path for path in piply.state.rglob("*") if path.is_file()]
    assert not [path for path in files if b"very-secret-path" in path.read_bytes()]


def test_a_redirect_that_drops_the_message_is_no_delivery(piply, http):
    http.replies["/login-first"] = (302, "", {"Location": "/login"})
    http.replies["/moved"] = (308, "", {"Location": "/new"})
    piply.apply(manifest("flow", notify=[f"{http.url}/login-first", f"{http.url}/moved"], tasks=SWITCHED))

    piply("run", "flow", exit=1)

    assert [request.path for request in http.requests] == ["/login-first", "/moved", "/new"]
    (trouble,) = piply.json("status", exit=None)["troubles"]
    assert "target 1 of `notify`: it answered 302" in trouble["message"]


def test_a_target_that_gives_no_answer_is_waited_for_once_for_all_pipelines(piply, http, clock):
    calls = []

    def hang_up(server):
        while call := (connection := server.accept()[0]).recv(1):
            calls.append(call)
            connection.close()
        connection.close()

    with socket.create_server(("127.0.0.1", 0)) as mute:
        listener = threading.Thread(target=hang_up, args=[mute], daemon=True)
        listener.start()
        workspace = manifest(
            "all", "Workspace", notify=["http://{}:{}".format(*mute.getsockname()), http.url]
        )
        piply.apply(workspace, *(manifest(name, tasks=SWITCHED) for name in "abc"))
        project = piply.project(clock=clock)
        with project.db.transaction():
            for name in "abc":
                events.record(project.db, clock.now, f"pipeline/{name}", "RunFailed", "it failed")

        again = Alerts(project).reconcile(clock.now)

        socket.create_connection(mute.getsockname()).close()
        listener.join()
    assert (len(calls), len(http.requests), again) == (1, 3, clock.now + 5)


def test_a_target_that_hangs_holds_up_no_run(piply, http):
    release = threading.Event()
    http.replies["/"] = lambda _: (release.wait(60) and 200, "")
    piply.apply(manifest("flow", notify=f"{http.url}/", tasks=SWITCHED))
    controller = piply.start()
    controller.post("/api/pipelines/flow/run")
    eventually(lambda: http.requests)

    assert controller.finished(controller.post("/api/pipelines/flow/run")["id"])["status"] == "failed"
    assert len(http.requests) == 1
    release.set()


@pytest.mark.parametrize("reason", ["RevisionRejected", "SensorFailing", "SlotMissed"])
def test_what_goes_wrong_outside_a_run_is_told_too(piply, http, reason):
    keys = {
        "RevisionRejected": {},
        "SensorFailing": {"sensors": {"rows": {"type": "sql_sensor", "database": "gone.db", "table": "t"}}},
        "SlotMissed": {"schedule": {"every": "1s", "overlap": "skip"}},
    }[reason]
    good = manifest("all", "Workspace", notify=http.url) + manifest(
        "flow", tasks={"t": shell("sleep 2")}, **keys
    )
    piply.write("manifests/all.yaml", good)
    controller = piply.start("-f", "manifests")
    eventually(lambda: controller.get("/api/pipelines"))

    if reason == "RevisionRejected":
        piply.write("manifests/broken.yaml", "kind: [")

    assert eventually(lambda: heard(http))[0] == reason


def test_failures_in_a_row_pause_a_pipeline_with_that_reason(piply):
    piply.apply(manifest("flow", auto_pause_after=2, tasks=SWITCHED))

    def held_after_a_failure():
        piply("run", "flow", exit=1)
        return piply.json("list")[0]["held_by"]

    assert held_after_a_failure() is None
    assert "2 runs in a row failed" in held_after_a_failure()
    piply("resume", "flow")
    assert held_after_a_failure() is None
    assert held_after_a_failure()
