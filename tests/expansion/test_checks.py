import pytest

from tests.driver import manifest, shell
from tests.expansion.reading import deployment, faults, template, workspace

OK = {"a": shell("true")}
FUNCTION = {"path": "a.py", "function": "f"}
FILES = {"drop": {"type": "file_sensor", "path": "in"}}
HOURLY = "0 * * * *"


def numbers(count):
    return list(map(str, range(count)))


def echo(text):
    return {"a": shell(f"echo {text}")}


MISTAKES = [
    ({"tasks": {}}, "tasks", "at least one task"),
    ({"tasks": {"load": shell("x"), "b": shell("x", "laod")}}, "tasks.b.depends_on.0", "mean 'load'"),
    ({"tasks": {"a": shell("x", "b"), "b": shell("x", "a")}}, "tasks.b.depends_on", "a -> b -> a"),
    ({"tasks": {"a": shell("x", "a")}}, "tasks.a.depends_on", "a -> a"),
    ({"tasks": {"a": {"type": "cli"}}}, "tasks.a", "command"),
    ({"tasks": {"a": shell("x", pool="db")}}, "tasks.a.pool", "no pool named 'db'"),
    ({"tasks": {"a": {"type": "sql", "connection": "@dw", "query": "x"}}}, "tasks.a.connection", "'dw'"),
    ({"tasks": {"a": shell("x", group="g")}}, "tasks.a.group", "function"),
    ({"tasks": {"a": {"path": "a.py", "ephemeral": True}}}, "tasks.a.ephemeral", "function"),
    (
        {
            "tasks": {
                "a": FUNCTION | {"group": "g"},
                "b": shell("x", "a"),
                "c": FUNCTION | {"group": "g", "depends_on": ["b"]},
            }
        },
        "tasks.c.group",
        "group 'g' -> b -> group 'g'",
    ),
    ({"triggers_on_success": ["pp"]}, "triggers_on_success.0", "no pipeline named 'pp'"),
    ({"triggers_on_success": ["p"]}, "triggers_on_success", "p -> p"),
    ({"schedule": "0 0 30 2 *"}, "schedule", "never"),
    ({"sensors": {"s": FILES["drop"] | {"task_id": "b"}}}, "sensors.s.task_id", "unknown task 'b'"),
    ({"sensors": {"s": {"type": "file_sensor", "path": "{ds}"}}}, "sensors.s.path", "no value for {ds}"),
    ({"tasks": echo("{{ ds }}")}, "tasks.a.command", "{ds}"),
    ({"tasks": echo("'{tennant}'")}, "tasks.a.command", "tenant"),
    ({"tasks": {"a": FUNCTION | {"kwargs": {"k": ["{{ ds }}"]}}}}, "tasks.a.kwargs.k.0", "{ds}"),
    ({"tasks": {"a": shell("x", run_if="1 ==")}}, "tasks.a.run_if", ""),
    ({"variables": {"x": "{y}", "y": "{x}"}}, "variables.x", "x -> y -> x"),
    ({"variables": {"x": "${y}", "y": "${x}"}}, "variables.x", "x -> y -> x"),
    (
        {"variables": {"v0": "ha"} | {f"v{n + 1}": f"{{v{n}}}" * 10 for n in range(40)}},
        "variables.v6",
        "1 MB",
    ),
    ({"timezone": "Europe/Berln", "schedule": HOURLY}, "timezone", "mean 'Europe/Berlin'"),
    ({"schedule": {"every": "1h", "timezone": "../x"}}, "schedule.timezone", "unknown timezone"),
    ({"variables": {"ds": "x"}}, "variables.ds", "built in"),
    ({"params": {"n": {"type": "integer", "default": "x"}}}, "params.n.default", "an integer"),
    ({"params": {"n": {"choices": ["a"]}}, "variables": {"n": "b"}}, "variables.n", "one of a"),
    ({"params": {"n": {}}, "schedule": HOURLY}, "params.n", "its schedule"),
    ({"tasks": echo("{outputs.b}") | {"b": shell("x")}}, "tasks.a.command", "does not depend on 'b'"),
    (
        {"tasks": {"a": shell("{outputs.b.n}", "b"), "b": shell("x", entities={"r": ["eu", "us"]})}},
        "tasks.a.command",
        "as in {outputs.eu.b}",
    ),
    ({"tasks": echo("{outputs.nope.key}")}, "tasks.a.command", "no task 'nope'"),
    ({"tasks": echo("{day}"), "schedule": HOURLY}, "tasks.a.command", "its schedule could start"),
    ({"tasks": echo("{day}"), "sensors": FILES}, "tasks.a.command", "sensor 'drop' could start"),
    ({"tasks": echo("{sensor_file}"), "sensors": FILES, "schedule": HOURLY}, "tasks.a.command", "schedule"),
    ({"entities": {"r": ["a b", "a-b"]}}, "entities.r.1", "both make the id 'a-b'"),
    ({"entities": {"run_id": ["a"]}}, "entities.run_id", "built in"),
    (
        {"entities": {"report": ["x"]}, "tasks": {"a": shell("x", entities=["reprot"])}},
        "tasks.a.entities.0",
        "mean 'report'",
    ),
    (
        {"entities": {"r": ["x"]}, "tasks": OK | {"b": shell("x", "y.a")}},
        "tasks.b.depends_on.0",
        "no instance 'y.a'",
    ),
    ({"entities": {name: numbers(100) for name in "abcdefgh"}}, "entities.a", "limit is 100,000"),
    (
        {
            "tasks": {
                "a": shell("x", entities={"i": numbers(1500)}),
                "b": shell("x", "a", entities={"j": numbers(1500)}),
            }
        },
        "tasks.a.entities.i",
        "2,250,000 dependencies",
    ),
]


@pytest.mark.parametrize(("spec", "path", "words"), MISTAKES, ids=[each[1] for each in MISTAKES])
def test_a_mistake_is_one_fault_at_its_key_in_a_pipeline_or_a_template(spec, path, words):
    (fault,) = faults(manifest("p", **{"tasks": OK, **spec}))
    assert fault.startswith(f"p {path}: ")
    assert words in fault

    deployments = [deployment(name, title=name) for name in ("p", "q", "r", "s")]
    (fault,) = faults(template(**{"tasks": OK, **spec}), *deployments)
    assert fault.startswith(f"t {path}: ")


@pytest.mark.parametrize(
    "spec",
    [
        {"tasks": echo("{day}")},
        {"tasks": echo("{day}"), "schedule": HOURLY, "enabled": False},
        {"tasks": echo("{day}"), "schedule": HOURLY, "params": {"day": {"default": "x"}}},
        {"tasks": echo("{sensor_file}"), "sensors": FILES},
        {"tasks": OK | {"b": shell("echo {day}")}, "sensors": {"s": FILES["drop"] | {"task_id": "a"}}},
        {"tasks": echo("${HOME} {} '{print}' '{\"a\": 1}' {!x} ${secret:KEY}"), "schedule": HOURLY},
        {"tasks": OK | {"b": shell("x", "a"), "c": shell("echo {outputs.a.key}", "b")}},
        {"entities": {"r": ["x"]}, "tasks": OK | {"b": shell("echo {outputs.x.a}", "a", entities=False)}},
    ],
)
def test_what_can_run_has_no_faults(spec):
    assert faults(manifest("p", **spec)) == []


def test_names_clash_and_templates_must_exist():
    found = faults(
        workspace(),
        workspace(),
        manifest("p", tasks=OK),
        deployment("p"),
        manifest("reporting", "PipelineTemplate", tasks=OK),
        deployment(template="reportng"),
    )
    assert len(found) == 3
    assert "only one Workspace" in found[0]
    assert "duplicate name 'p'" in found[1]
    assert found[2] == "d template: there is no template named 'reportng'. Did you mean 'reporting'?"


def test_a_fault_goes_to_whoever_made_it():
    touching = [deployment(f"d{n}", tasks={"a": {"timeout": n + 1}}) for n in range(5)]
    (fault,) = faults(template(tasks={"a": {"type": "cli"}}), *touching)
    assert fault.startswith("t tasks.a: ")
    assert fault.endswith("(Affects d0, d1, d2 and 2 more.)")

    (fault,) = faults(template(tasks=OK), deployment("fine"), deployment(tasks={"a": {"pool": "x"}}))
    assert fault.startswith("d tasks.a.pool: ")

    (fault,) = faults(template(tasks={"a": FUNCTION}), deployment(tasks={"a": {"command": "x"}}))
    assert fault.startswith("d tasks.a.command: ")

    (fault,) = faults(template(tasks={"load": shell("x")}), deployment(tasks={"laod": {"timeout": 1}}))
    assert fault.startswith("d tasks.laod: ")
    assert "Did you mean 'load'?" in fault

    pipelines = [manifest(name, tasks=OK) for name in "pq"]
    (fault,) = faults(workspace(defaults={"variables": {"x": "{x}"}}), *pipelines)
    assert fault.startswith("w defaults.variables.x: ")


def test_removing_what_is_not_there_is_a_typo():
    (fault,) = faults(template(tasks=OK | {"load": shell("x")}), deployment(tasks={"laod": None}))
    assert fault.startswith("d tasks.laod: ")
    assert "Did you mean 'load'?" in fault


def test_only_the_deployment_without_a_tenant_is_named():
    scheduled = template(tasks=echo("{tenant}"), schedule=HOURLY)
    (fault,) = faults(scheduled, deployment("acme", tenant="acme"), deployment("bare"))
    assert fault.endswith("(Affects bare.)")


def test_a_template_that_nobody_deploys_is_checked_but_may_be_incomplete():
    assert faults(template(tasks={"a": {"type": "cli"}, "b": shell("echo {x}")}, schedule=HOURLY)) == []
    assert len(faults(template(tasks={"a": shell("echo {{ ds }}", "a")}, schedule="0 0 30 2 *"))) == 3


def test_a_child_may_use_what_comes_down_the_whole_chain():
    def chain(**middle):
        return faults(
            workspace(),
            manifest("top", tasks=OK, variables={"day": "1"}, triggers_on_success=["middle"]),
            manifest("middle", tasks={"m": shell("x")}, triggers_on_success=["end"], **middle),
            manifest("end", tasks=echo("{day} {outputs.m}")),
            names=["middle"],
        )

    assert chain() == []
    (fault,) = chain(schedule=HOURLY)
    assert "pipeline 'middle' could start" in fault


def test_the_command_reports_every_fault_with_its_line(piply):
    piply.write(
        "pipelines.yaml",
        """\
        apiVersion: piply/v1
        kind: Pipeline
        metadata: {name: p}
        spec:
          tasks:
            load: {path: missing.py}
            report:
              type: cli
              command: echo
              depends_on: [laod]
        """,
    )
    errors = piply("validate", "-f", "pipelines.yaml", exit=1).stderr
    assert "pipelines.yaml:6: task 'load' has a missing script" in errors
    assert "pipelines.yaml:10: task 'report' depends on unknown task 'laod'. Did you mean 'load'?" in errors
