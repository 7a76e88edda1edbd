"""What tasks are told, and what passes from run to run."""

import json

from tests.driver import eventually, manifest, shell

WORK = """
    import datetime, json, os
    def make(context): return {"part": context.get("part"), "on": datetime.date(2027, 1, 2)}
    def dump(context):
        with open(context["pipeline_id"] + "-" + context["runtime_task_id"] + ".json", "w") as file:
            json.dump(context, file, default=repr)
        if os.path.exists("broken"): raise RuntimeError("broken")
"""


def function(name, *depends_on, **keys):
    return {"path": "work.py", "function": name, "depends_on": list(depends_on), **keys}


def made(part):
    return {"part": part, "on": "datetime.date(2027, 1, 2)"}


def test_context_holds_values_and_the_outputs_of_ancestors_only(piply):
    piply.write("work.py", WORK)
    tasks = {
        "root": shell("echo from the root", entities=False),
        "stranger": shell("echo unrelated", entities=False, priority=9),
        "make": function("make", "root"),
        "each": function("dump", "make"),
        "join": function("dump", "each", entities=False),
    }
    variables = {"root": "a variable", "out": "/data/{tenant}"}
    piply.apply(manifest("flow", entities={"part": ["a", "b"]}, variables=variables, tasks=tasks))

    run = piply.run("flow", "--tenant", "acme", "--param", "count=5", "--param", "version=1.10")

    each, join = (json.loads(piply.read(f"flow-{name}.json")) for name in ("b.each", "join"))
    assert each["params"] == {"count": 5, "version": "1.10"}
    assert (each["run_id"], each["tenant_id"], each["out"]) == (run["id"], "acme", "/data/acme")
    assert (each["root"], each["variables"]["root"]) == ("from the root", "a variable")
    assert each["make"] == each["b.make"] == made("b")
    assert (each["template_task_id"], each["entity_key"], each["entities"]) == ("each", "b", {"part": "b"})
    assert not {"stranger", "a.make"} & each.keys()
    assert join["mapped"]["make"] == {"a": made("a"), "b": made("b")}
    assert "make" not in join


def test_the_third_try_sees_what_the_first_saw(piply):
    piply.write("work.py", WORK)
    piply.write("broken", "")
    tasks = {
        "count": shell("echo {part} >> count; echo {run_id} {artifacts_dir}"),
        "make": function("make", "count"),
        "join": function("dump", "make", entities=False),
    }
    piply.apply(manifest("flow", entities={"part": ["a", "b"]}, tasks=tasks))
    first = piply.run("flow", "--tenant", "acme", "--param", "n=1", exit=1)
    seen = piply.read("flow-join.json")

    second = piply.json("retry", first["id"], exit=1)
    (piply.root / "broken").unlink()
    third = piply.json("retry", second["id"])

    assert json.loads(piply.read("flow-join.json")) == json.loads(seen)
    assert sorted(piply.read("count").split()) == ["a", "b"]
    assert (third["retry_of"], third["try_number"], third["tenant_id"]) == (second["id"], 3, "acme")
    assert first["id"] in piply("logs", third["id"], "--task", "a.count").stdout
    assert "which succeeded" in piply("retry", first["id"], exit=1).stderr


def test_a_downstream_run_inherits_values_time_and_outputs(piply):
    piply.write("work.py", WORK)
    piply.apply(
        manifest("all", "Workspace", variables={"region": "workspace"}),
        manifest(
            "parent",
            timezone="Pacific/Kiritimati",
            variables={"out": "/data/{tenant}", "note": "none"},
            triggers_on_success=["child", "parked"],
            tasks={"make": function("make"), "day": shell("echo {ds} {ts}")},
        ),
        manifest(
            "child",
            variables={"out": "own", "region": "own"},
            tasks={"see": function("dump"), "say": shell("printf %s {note} {outputs.day} > said")},
        ),
        manifest("parked", enabled=False, tasks={"never": shell("true")}),
    )

    parent = piply.run("parent", "--tenant", "acme", "--param", "note=$(x) {out}")

    child = json.loads(piply.read("child-see.json"))
    assert (child["out"], child["region"], child["tenant_id"]) == ("/data/acme", "own", "acme")
    assert child["parent"] == {"run_id": parent["id"], "pipeline_id": "parent"}
    assert child["upstream"]["make"] == child["make"] == made(None)
    assert piply.read("said") == f"$(x) {{out}}{child['ds']} {child['ts']}"
    assert [run["pipeline_id"] for run in piply.json("runs")] == ["child", "parent"]
    assert "did not trigger parked" in piply("events").stdout


def test_fifty_deployments_trigger_fifty_runs_of_a_shared_pipeline(piply):
    tenants = [f"tenant{number}" for number in range(50)]
    piply.apply(
        manifest("load", "PipelineTemplate", triggers_on_success="shared", tasks={"load": shell("true")}),
        *(manifest(name, "PipelineDeployment", template="load", tenant=name) for name in tenants),
        manifest("shared", tasks={"note": shell("echo {tenant} >> seen")}),
    )
    controller = piply.start()

    for name in tenants:
        controller.post(f"/api/pipelines/{name}/run")

    eventually(lambda: len(controller.get("/api/runs", status="success", limit=200)) == 100)
    assert sorted(piply.read("seen").split()) == sorted(tenants)


def test_run_reports_a_paused_downstream_and_fails_with_a_failed_one(piply):
    piply.apply(
        manifest("parent", triggers_on_success="child", tasks={"a": shell("true"), "b": shell("true", "a")}),
        manifest("child", tasks={"fail": shell("false")}),
    )
    assert "child failed" in piply("run", "parent", exit=1).stdout
    assert list(piply.json("tasks", "run", "parent", "a")["followers"]) == []

    piply("pause", "child", "--reason", "migration")
    assert "paused it: migration" in piply("run", "parent").stdout

    controller = piply.start()
    waiting = controller.get("/api/runs", status="queued")
    assert [run["pipeline_id"] for run in waiting] == ["child"]
    piply("resume", "child")
    assert controller.finished(waiting[0]["id"])["status"] == "failed"
