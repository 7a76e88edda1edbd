from tests.driver import shell
from tests.expansion.reading import deployment, template, workspace


def test_a_deployment_runs_with_its_tenant_entities_and_parameters(piply):
    piply.apply(
        workspace(variables={"out": "/data/{tenant}"}),
        template(
            variables={"tenant": "nobody"},
            params={"limit": {"type": "integer", "default": 10}},
            entities={"report": ["pay day", "{ds} $(id)"]},
            tasks={"get": shell("printf '%s|' {out} {tenant_id} {report} {limit}")},
        ),
        deployment(tenant="acme", variables={"tenant_id": "42"}),
    )
    run = piply.run("d")
    assert piply.output(run, "pay-day.get") == "/data/acme|42|pay day|10|"
    assert piply.output(run, "ds-id.get") == "/data/acme|42|{ds} $(id)|10|"

    run = piply.run("d", "--tenant", "globex", "--param", "limit=5")
    assert piply.output(run, "pay-day.get") == "/data/globex|globex|pay day|5|"

    assert "must be an integer" in piply("run", "d", "--param", "limit=x", exit=1).stderr
    assert len(piply.json("runs")) == 2


def test_reordering_tasks_without_changing_their_start_is_no_change(piply):
    first, second = shell("echo first"), shell("echo {outputs.a} second", "a")
    piply.apply(template(tasks={"a": first, "b": second}), deployment())
    applied = piply.apply(template(tasks={"b": second, "a": first}), deployment())
    assert "pipeline/d unchanged" in applied.stdout
    assert piply.output(piply.run("d"), "b") == "first second"
