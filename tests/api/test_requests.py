"""What the API makes of good, bad and oversize requests."""

import socket

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.driver import eventually, manifest, shell

MEGABYTE = b" " * 2**20


@pytest.fixture
def applied(http):
    http.post("/api/apply", content=manifest("a", tasks={"t": shell("true")})).raise_for_status()
    return http


def test_a_body_is_optional_and_needs_no_content_type(applied):
    assert applied.post("/api/pipelines/a/run").json()["status"] == "queued"
    run = applied.post("/api/pipelines/a/run", content='{"tenant_id": "é", "params": {"n": 1}}').json()

    assert (run["tenant_id"], run["trigger"]) == ("é", "api")
    assert applied.get("/api/runs?limit=1").json() == [run]


def test_a_parameter_that_is_a_credential_is_in_no_reply(applied):
    given = {"day": "monday", "db_password": "canary", "dsn": "postgres://etl:canary@db/x"}
    applied.post("/api/pipelines/a/run", json={"params": given}).raise_for_status()

    assert applied.get("/api/runs/a").json()["params"]["day"] == "monday"
    for path in ("/api/runs/a", "/api/describe?kind=run&name=a", "/api/runs/a/changes", "/runs/a"):
        assert "canary" not in applied.get(path).text


def test_a_fault_costs_only_its_own_request(applied, monkeypatch):
    monkeypatch.setattr("piply.store.runs.get", lambda *_: 1 / 0)

    for path, kind in [("/api/runs/a", "application/json"), ("/runs/a", "text/html")] * 5:
        response = applied.get(path)
        assert (response.status_code, response.headers["Content-Type"].split(";")[0]) == (500, kind)
        assert "ZeroDivisionError in the controller" in response.text


def test_mistakes_are_named(applied):
    def refusal(path, body=None):
        response = applied.get(path) if body is None else applied.post(path, content=body)
        return f"{response.status_code} {response.json()['detail']}"

    assert refusal("/api/runs?limt=1") == "422 query: 'limt' is unknown. Did you mean 'limit'?"
    assert refusal("/api/runs?limit=1&limit=2") == "422 query: 'limit' is given more than once"
    assert refusal("/api/pipelines/a/run", '{"parms": {}}').endswith("Did you mean 'params'?")
    assert refusal("/api/pipelines/a/run?tenant_id=x", "").startswith("422 query: 'tenant_id' is unknown")
    assert refusal("/api/pipelines/b/run", "").startswith("404 no pipeline is named 'b'")
    assert refusal("/api/apply").startswith("405")
    for query in ("limit=0", "limit=10001", "status=fine"):
        assert refusal(f"/api/runs?{query}").startswith("422 query: "), query
    for body in ("{", "[]", '{"tenant_id": 5}', b'{"tenant_id": "\xff"}', '{"params": ' + "[" * 100_000):
        assert refusal("/api/pipelines/a/run", body).startswith("422 body: "), body[:20]
    assert applied.get("/api/runs").json() == []


def test_a_bad_manifest_lists_its_problems(http):
    response = http.post("/api/apply", content=manifest("a", titel="x", tasks={"t": shell("true")}))

    assert response.status_code == 422
    assert [(problem["file"], problem["line"]) for problem in response.json()["problems"]] == [("-", 7)]


def test_an_oversize_request_is_refused_whether_declared_or_streamed(http):
    assert http.post("/api/apply", content=(MEGABYTE for _ in range(33))).status_code == 413
    with socket.create_connection((http.base_url.host, http.base_url.port)) as connection:
        head = "POST /api/apply HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer secret\r\n"
        connection.sendall(f"{head}Content-Length: {2**25 + 1}\r\n\r\n".encode())
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_metrics_follow_runs_queues_pools_and_reconciles(piply):
    def metrics():
        families = text_string_to_metric_families(controller.http.get("/metrics").text)
        return {(each.name, *each.labels.values()): each.value for one in families for each in one.samples}

    gate = shell("until test -e go; do sleep 0.02; done", pool="db")
    piply.apply(
        manifest("w", "Workspace", pools={"db": 1}),
        manifest("gated", tasks={"x": gate, "y": gate}),
        manifest("ticking", schedule={"every": "1s"}, tasks={"t": shell("false")}),
    )
    controller = piply.start("-f", "pipelines.yaml")
    _, last = (controller.post("/api/pipelines/gated/run") for _ in range(2))
    busy = eventually(lambda: ("piply_last_run_success", "ticking") in (now := metrics()) and now)
    piply.write("go", "")
    controller.finished(last["id"])
    done = metrics()

    assert busy["piply_active_runs", "gated", "queued"] == busy["piply_active_runs", "gated", "running"] == 1
    assert busy["piply_pool_slots", "db"] == busy["piply_pool_slots_used", "db"] == 1
    assert busy["piply_tasks", "queued"] >= 1
    assert busy["piply_queue_age_seconds",] > 0
    assert busy["piply_schedule_lateness_seconds", "ticking"] >= 0
    assert busy["piply_reconciles_total", "folder"] > 0
    assert (done["piply_last_run_success", "gated"], done["piply_last_run_success", "ticking"]) == (1, 0)
    assert (done["piply_runs", "success"], done["piply_pool_slots_used", "db"]) == (2, 0)
    assert ("piply_last_success_timestamp_seconds", "ticking") not in done
