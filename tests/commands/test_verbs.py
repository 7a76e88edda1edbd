"""The verbs that kubectl users expect."""

import pytest

from tests.driver import eventually, manifest, shell

ESTATE = (
    manifest(
        "all", "Workspace", variables={"root": "/data", "tenant": "demo", "db_password": "hunter2-hunter2"}
    ),
    manifest(
        "load",
        "PipelineTemplate",
        labels={"team": "billing"},
        variables={"out": "{root}/{tenant}/{ds}", "login": "me {db_password}"},
        tasks={"say": shell("echo {out}")},
    ),
    manifest("acme", "PipelineDeployment", template="load", tenant="acme", schedule="0 3 1 1 *"),
    manifest("drop", sensors={"in": {"type": "file_sensor", "path": "."}}, tasks={"say": shell("true")}),
)


@pytest.fixture
def estate(piply):
    piply.apply(*ESTATE)
    return piply


def test_get_lists_each_kind(estate):
    run = estate.run("acme")
    expected = {
        ("pipelines",): ["pipeline/acme", "pipeline/drop"],
        ("pipelines", "-l", "team=billing"): ["pipeline/acme"],
        ("deployments",): ["pipeline/acme"],
        ("PipelineTemplate/load",): ["template/load"],
        ("sensors",): ["sensor/drop/in"],
        ("runs",): [f"run/{run['id']}"],
    }

    assert {each: estate("get", *each, "-o", "name").stdout.split() for each in expected} == expected
    one = estate.json("get", "pipeline", "acme")
    assert (one["metadata"]["generation"], one["status"]["observedGeneration"]) == (1, 0)
    assert [each["type"] for each in one["status"]["conditions"]] == ["Ready", "Paused"]
    assert "hunter2" not in estate("get", "workspace", "-o", "yaml").stdout
    assert "Did you mean 'acme'" in estate("get", "pipeline/acne", exit=1).stderr
    assert "Did you mean 'pipeline'" in estate("get", "piplines", exit=2).stderr


def test_describe_says_where_values_come_from_and_why_nothing_runs(estate):
    facts = estate.json("describe", "pipeline/acme")
    variables = {each["name"]: each for each in facts["variables"]}
    assert (variables["out"]["value"], variables["tenant"]["value"]) == ("/data/acme/{ds}", "acme")
    assert [variables[name]["source"].split()[0] for name in ("root", "out", "tenant")] == [
        "workspace/all",
        "template/load",
        "deployment/acme",
    ]
    assert "no controller" in facts["now"]

    estate("pause", "acme", "--reason", "audit")
    text = estate("describe", "deployment", "acme").stdout
    assert "paused it: audit" in text
    assert "hunter2" not in text
    assert "acme" in estate("describe", "template/load").stdout
    assert "file_sensor" in estate("describe", "sensor/drop/in").stdout
    assert "say" in estate("describe", f"run/{estate.run('acme')['id']}").stdout
    assert [each["reason"] for each in estate.json("events", "pipeline/acme")] == ["Created", "Paused"]


def test_explain_documents_a_key(piply):
    assert "backoff" in piply("explain", "pipeline.spec.tasks.retry").stdout
    assert "Did you mean 'retry'" in piply("explain", "pipeline.spec.tasks.rerty", exit=1).stderr


def test_wait_and_watch_follow_a_controller_here_or_afar(estate):
    assert (
        "no controller has seen"
        in estate("wait", "--for", "condition=Ready", "--timeout", "0", exit=1).stderr
    )
    watcher = estate.spawn("get", "runs", "-w")
    assert watcher.stderr.readline() == "No runs found.\n"
    controller = estate.start()
    afar = {"env": {"PIPLY_SERVER": controller.url, "PIPLY_API_TOKEN": controller.token}, "cwd": "/"}

    estate("wait", "pipeline/acme", "--for", "condition=Ready", **afar)
    run = estate("run", "acme", "--detach", "-o", "name", **afar).stdout.strip()
    estate("wait", run, "--for", "status=success", **afar)

    assert "for good" in estate("wait", run, "--for", "status=failed", exit=1).stderr
    assert "Did you mean 'success'" in estate("wait", run, "--for", "status=sucess", exit=2).stderr
    assert eventually(lambda: "success" in watcher.stdout.readline())
    for command in (
        ["describe", "pipeline/acme"],
        ["get", "templates"],
        ["events"],
        ["logs", "acme"],
        ["runs"],
    ):
        assert estate(*command, **afar).stdout.split()[0] == estate(*command).stdout.split()[0]


def test_completion_knows_pipeline_names(estate):
    asked = {"_PIPLY_COMPLETE": "bash_complete", "COMP_WORDS": "piply run a", "COMP_CWORD": "2"}

    assert estate(env=asked).stdout == "plain,acme\n"
