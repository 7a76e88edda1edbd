"""`on_render`, `on_finish` and `on_failure`."""

import json

from tests.driver import gate, manifest, shell

HOOKS = """
import json, os, subprocess

def note(name, /, **values):
    with open("calls", "a") as calls:
        print(json.dumps([name, values]), file=calls)
    print("this is", name)
    assert not os.path.exists(f"{name}.fails"), "on purpose"

def render(pipeline): note("render", **pipeline)
def finish(*, report): note("finish", **report)
def failure(traceback, report): note("failure", traceback=traceback, status=report["status"])
def held(): subprocess.run(os.environ["GATE"], shell=True); note("held")
def task(): note("task")
"""
KEYS = {"on_render": "hooks.py:render", "on_finish": "hooks:finish", "on_failure": "hooks.py:failure"}


def calls(piply):
    """Since the last look."""
    lines = piply.read("calls").splitlines()
    piply.write("calls", "")
    return [tuple(json.loads(line)) for line in lines]


def names(piply):
    return [name for name, _ in calls(piply)]


def test_hooks_get_what_they_ask_for_and_their_failures_count(piply):
    piply.write("hooks.py", HOOKS)
    piply.apply(manifest("p", **KEYS, tasks={"a": {"call": "hooks.py:task"}}))

    run = piply.run("p", "--param", "text={ds}")
    (_, pipeline), (task, _), (_, report) = calls(piply)
    assert (pipeline["name"], pipeline["params"], pipeline["tasks"]) == ("p", {"text": "{ds}"}, ["a"])
    assert (task, report["status"], report["tasks"][0]["status"]) == ("task", "success", "success")
    assert list(run["tasks"]) == ["a"]
    assert piply("logs", run["id"], "--task", "on_finish").stdout.endswith("this is finish\n")
    assert piply("logs", run["id"]).stdout.count("this is") == 3

    piply.write("finish.fails", "")
    assert piply.run("p", exit=1)["reason"] == "on_finish: AssertionError: on purpose"
    assert names(piply) == ["render", "task", "finish"]

    piply.write("task.fails", "")
    piply.run("p", exit=1)
    name, given = calls(piply)[-1]
    assert (name, given["status"]) == ("failure", "failed")
    assert 'note("task")' in given["traceback"]

    piply.write("render.fails", "")
    piply.write("failure.fails", "")
    run = piply.run("p", exit=1)
    assert names(piply) == ["render", "failure"]
    assert (run["status"], run["reason"].count("on purpose")) == ("failed", 2)


def test_a_timeout_calls_on_failure_and_a_cancel_does_not(piply):
    piply.write("hooks.py", HOOKS)
    tasks = {"a": shell(gate("g"), pool="one"), "b": shell("touch b", pool="one")}
    piply.apply(
        manifest("w", "Workspace", pools={"one": 1}),
        manifest("late", on_failure="hooks.py:failure", timeout="2s", tasks=tasks),
        manifest("p", **KEYS, tasks={"a": shell(gate("h"))}),
    )
    late, cancelled = piply.spawn("run", "late"), piply.spawn("run", "p")
    piply.reached("h")
    assert piply.json("cancel", "p")["status"] == "cancelled"

    assert (late.wait(), cancelled.wait()) == (1, 1)
    assert sorted(calls(piply))[0] == (
        "failure",
        {"traceback": "the run timed out after 2s", "status": "failed"},
    )
    assert "this is failure" not in piply("logs", "p").stdout
    assert not (piply.root / "b").exists()


def test_a_hook_outlives_its_owner_and_is_called_once(piply):
    piply.write("hooks.py", HOOKS)
    keys = KEYS | {"on_finish": "hooks.py:held"}
    piply.apply(manifest("p", **keys, env={"GATE": gate("g")}, tasks={"a": {"call": "hooks.py:task"}}))
    owner = piply.spawn("run", "p")
    piply.reached("g")
    owner.kill()
    owner.wait()

    controller = piply.start()
    piply.write("g.open", "")

    assert controller.finished(controller.get("/api/runs")[0]["id"])["status"] == "success"
    assert names(piply) == ["render", "task", "held"]
