"""`--select` and `--exclude`, and the outputs that a run of some tasks borrows."""

import pytest

from piply.errors import InputError
from tests.driver import by_task, gate, manifest, shell

STEPS = """
import os
def extract(size): return {"size": size, "large": b"x" * 3_000_000, "stamp": os.environ.get("STAMP")}
def double(context): return context["extract"]["size"] * 2
def load(context):
    assert not os.path.exists("fail")
    return [context["double"], len(context["extract"]["large"]), context["extract"]["stamp"]]
"""
TASKS = {
    "extract": {"call": "steps.py:extract", "args": ["{size}"]},
    "double": {"call": "steps.py:double", "depends_on": ["extract"], "ephemeral": True},
    "load": {"call": "steps.py:load", "depends_on": ["double"]},
}


def test_selectors_and_order(piply, ran, stale):
    tasks = {
        "first": shell("sleep 0.1; echo first >> order"),
        "load": shell("echo load >> order", "first", tags=["db"]),
        "load-eu": shell("echo load-eu >> order", "load", priority=9),
        "load-us": shell("true", tags=["db"]),
    }
    piply.apply(
        manifest("p", tasks=tasks, triggers_on_success=["q"]), manifest("q", tasks={"a": shell("true")})
    )
    expected = {
        "load": "load",
        "*load": "first load",
        "load*": "load load-eu",
        "*load*": "first load load-eu",
        "load-*": "load-eu load-us",
        "tag:db": "load load-us",
    }
    assert {each: " ".join(sorted(stale(select=[each]))) for each in expected} == expected
    for wrong, message in [({"select": ["laod"]}, "Did you mean 'load'"), ({"exclude": ["*"]}, "nothing")]:
        with pytest.raises(InputError, match=message):
            stale(**wrong)

    assert "matches no task" in piply("run", "p", "--select", "load", "--select", "tag:x", exit=1).stderr
    assert ran("--exclude", "tag:db") == {"first", "load-eu"}
    assert piply.read("order") == "first\nload-eu\n"
    assert [run["pipeline_id"] for run in piply.json("runs")] == ["p"]
    assert "load-us" not in piply("graph", "p", "--select", "*load*").stdout


def test_outputs_come_from_the_last_success_with_the_same_values(piply):
    piply.write("steps.py", STEPS)
    piply.apply(manifest("p", tasks=TASKS))
    only_load = ("p", "--select", "load", "--param", "size=a")
    assert "needs the output of extract" in piply("run", *only_load, exit=1).stderr
    assert piply.json("runs") == []

    piply.run("p", "--param", "size=a", env={"STAMP": "wanted"})
    piply.run("p", "--param", "size=b", env={"STAMP": "other parameter"})
    piply.run("p", "--param", "size=a", "--tenant", "acme", env={"STAMP": "other tenant"})
    fail = piply.write("fail", "")
    piply.run("p", "--param", "size=a", env={"STAMP": "failed run"}, exit=1)
    failed = piply.run(*only_load, exit=1)
    fail.unlink()
    piply.run("p", "--param", "size=a", env={"STAMP": "after the first try"})

    retried = by_task(piply.json("retry", failed["id"]))
    assert list(retried["tasks"]) == ["double", "load"]
    assert piply.output(retried, "load") == ["aa", 3_000_000, "wanted"]


def test_cleanup_keeps_a_lender_and_http_takes_the_same_options(piply):
    piply.write("steps.py", STEPS)
    tasks = {**TASKS, "wait": shell(gate("g"), products=["g.pid"])}
    tasks["load"] = TASKS["load"] | {"depends_on": ["double", "wait"]}
    piply.apply(manifest("p", variables={"size": "a"}, tasks=tasks))
    opened = piply.write("g.open", "")
    lender = piply.run("p")
    opened.unlink()
    controller = piply.start()
    remote = {"env": {"PIPLY_SERVER": controller.url, "PIPLY_API_TOKEN": controller.token}}

    plan = piply.json("plan", "p", "--exclude", "extract", **remote)
    assert {task["id"]: task["action"] for task in plan["tasks"]}["wait"] == "up_to_date"
    assert plan["borrowed"] == {lender["id"]: ["extract"]}
    assert controller.http.post("/api/pipelines/p/report").status_code == 401
    assert "def extract" in piply("report", "p", **remote).stdout

    run = piply.json("run", "p", "--exclude", "extract", "--force", "--detach", **remote)
    assert controller.post("/api/cleanup", keep_last=0)["runs"] == 0
    piply.write("g.open", "")
    assert {task["status"] for task in controller.finished(run["id"])["tasks"]} == {"success"}
    assert piply.output(run, "load") == ["aa", 3_000_000, None]
    assert controller.post("/api/cleanup", keep_last=1)["runs"] == 1
    assert "has been deleted" in piply("retry", run["id"], "--mode", "startover", exit=1).stderr


def test_a_retry_keeps_selected_successes_and_leftovers_of_a_lender_are_noticed(piply, ran, stale):
    tasks = {
        "a": shell("echo 1 > a", products=["a"]),
        "b": shell("cp a b; echo b >> log", "a", products=["b"]),
        "c": shell("[ ! -e fail ] && cp b c", "b", products=["c"]),
    }
    piply.apply(manifest("p", tasks=tasks))
    ran()
    assert stale(select=["c"]) == {}
    piply.write("a", "edited")
    assert stale(select=["c"]) == {"c": "a is no longer as a made it"}

    fail = piply.write("fail", "")
    failed = piply.run("p", "--select", "b*", exit=1)
    fail.unlink()
    piply("retry", failed["id"])
    assert (piply.read("log"), piply.read("c")) == ("b\nb\n", "edited")
    assert (ran(), piply.read("c")) == ({"a", "b", "c"}, "1\n")


def test_a_product_that_someone_else_rewrote_is_neither_lent_nor_kept(piply, ran, stale):
    steps = """
        import os
        def save(value, product): product.write_text(value + os.environ.get("EXTRA", ""))
        def read(product): return product.read_text()
        def extract(tenant): return tenant
        def load(context):
            assert not os.path.exists("fail")
            return context["extract"]
    """
    piply.write("steps.py", steps)
    tasks = {
        "extract": {"call": "steps.py:extract", "args": ["{tenant}"], "products": ["shared"]},
        "copy": shell("cat shared", "extract"),
        "notify": shell("true", "copy"),
        "load": {"call": "steps.py:load", "depends_on": ["copy"]},
    }
    piply.apply(manifest("p", serializer="steps.py:save", unserializer="steps.py:read", tasks=tasks))
    ran("--tenant", "a")
    fail = piply.write("fail", "")
    whole = piply.run("p", "--tenant", "a", env={"EXTRA": "!"}, exit=1)
    part = piply.run("p", "--tenant", "a", "--select", "load", exit=1)  # its own later work may stand in
    fail.unlink()

    ran("--tenant", "b")
    assert "has rewritten its product" in piply("retry", part["id"], exit=1).stderr
    assert "notify" in stale(tenant_id="a", select=["notify"])
    for reader in ("copy", "load"):
        with pytest.raises(InputError, match=f"{reader} needs the output of extract.*has rewritten"):
            stale(tenant_id="a", select=[reader])
    (piply.root / "shared").unlink()
    with pytest.raises(InputError, match="is gone"):
        stale(tenant_id="b", select=["load"])

    resumed = by_task(piply.json("retry", whole["id"]))
    assert [piply.output(resumed, task) for task in ("copy", "load")] == ["a", "a"]
    assert resumed["tasks"]["notify"]["reason"] == f"kept from run {whole['id']}"


def test_a_task_may_build_on_the_product_of_an_earlier_one(piply, ran):
    tasks = {
        "create": shell("echo a > file; echo create >> log", products=["file"]),
        "append": shell("echo b >> file", "create", products=["file"]),
        "export": shell("[ ! -e fail ] && cp file copy", "create", "append"),
    }
    piply.apply(manifest("p", tasks=tasks))
    fail = piply.write("fail", "")
    failed = piply.run("p", exit=1)
    fail.unlink()
    piply("retry", failed["id"])
    assert ran("--select", "export") == {"export"}
    assert (piply.read("log"), piply.read("copy")) == ("create\n", "a\nb\n")
