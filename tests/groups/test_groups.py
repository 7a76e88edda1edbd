import pytest

from tests.driver import by_task, eventually, is_alive, manifest, shell, statuses


def test_members_share_a_process_and_keep_their_own_logs_and_environments(piply, step):
    tasks = {
        "source": step("lock", group="g", env={"ONLY_HERE": "1"}),
        "outside": shell("echo ready"),
        "user": step("use", "source", "outside", group="g"),
        "env": step("variable", kwargs={"name": "ONLY_HERE"}, group="g"),
        "pair": step("pair", "source", group="g"),
        "later": step("read", "pair", kwargs={"name": "pair"}),
        "command": shell("echo {outputs.user}", "user"),
        "far": step("read", "user", kwargs={"name": "source"}, allow_failure=True),
    }
    piply.apply(manifest("p", tasks=tasks))
    run = piply.run("p")
    outputs = {name: piply.output(run, name) for name in ("source", "user", "env", "later", "command")}
    assert outputs == {
        "source": "<dict, kept in its group's memory>",
        "user": True,
        "env": None,
        "later": "(1, 2)",
        "command": "true",
    }
    assert run["tasks"]["source"]["started_at"] >= run["tasks"]["outside"]["ended_at"]
    assert "only in memory" in run["tasks"]["far"]["reason"]
    assert piply("logs", run["id"], "--task", "source").stdout.strip().endswith("made a lock")
    assert "made a lock" not in piply("logs", run["id"], "--task", "user").stdout
    assert piply.read("calls").split() == ["lock", "pair"]


def test_a_value_needed_outside_must_be_storable(piply, step):
    piply.apply(manifest("p", tasks={"source": step("lock", group="g"), "user": step("use", "source")}))
    reason = piply.run("p", exit=1)["tasks"]["source"]["reason"]
    assert reason.startswith("user, outside its group, depends on it, but its return value cannot be pickled")


def test_each_entity_gets_a_process_unless_a_member_joins_them(piply, step):
    tasks = {
        "source": step("lock", group="apart"),
        "user": step("use", "source", group="apart"),
        "each": step("pid", group="joined"),
        "all": step("read", "each", kwargs={"name": "mapped"}, group="joined", entities=False),
    }
    piply.apply(manifest("p", entities={"e": ["x", "y"]}, tasks=tasks))
    run = piply.run("p")
    pids = {name: task["details"]["group_pid"] for name, task in run["tasks"].items()}
    assert pids["x.source"] == pids["x.user"] != pids["y.source"] == pids["y.user"]
    assert piply.output(run, "y.user") is True
    assert piply.output(run, "all") == repr({"each": {"x": pids["all"], "y": pids["all"]}})


@pytest.mark.parametrize(("how", "made"), [("raise", 1), ("crash", 2), ("hang", 2)])
def test_a_retry_gets_the_value_back(piply, step, how, made):
    keys = {"retry": {"attempts": 1}, **({"timeout": "3s"} if how == "hang" else {})}
    tasks = {
        "source": step("lock", group="g"),
        "user": step("stumble", "source", kwargs={"how": how}, group="g", **keys),
        "after": step("use", "user", group="g"),
    }
    piply.apply(manifest("p", tasks=tasks))
    run = piply.run("p")
    assert [task["attempt"] for task in run["tasks"].values()] == [1, 2, 1]
    assert piply.output(run, "after") is True
    assert piply.read("calls").count("lock") == made
    assert ("source runs again here" in piply("logs", run["id"]).stdout) == (made == 2)
    if how == "raise":
        assert not is_alive(piply.reached("child"))


def test_a_resumed_run_remakes_only_what_was_in_memory(piply, step):
    tasks = {
        "source": step("lock", group="g"),
        "pair": step("pair", group="g"),
        "user": step("stumble", "source", "pair", kwargs={"how": "raise"}, group="g"),
    }
    piply.apply(manifest("p", tasks=tasks))
    again = by_task(piply.json("retry", piply.run("p", exit=1)["id"]))
    assert [bool(task["kept_from"]) for task in again["tasks"].values()] == [False, True, False]
    assert piply.read("calls").split() == ["lock", "pair", "lock"]
    assert piply.output(again, "user") is True


def test_a_group_outlives_its_owner(piply, step):
    tasks = {
        "source": step("lock", group="g"),
        "gate": step("gated", "source", group="g"),
        "user": step("use", "gate", group="g"),
    }
    piply.apply(manifest("p", tasks=tasks))
    owner = piply.spawn("run", "p")
    pid = piply.reached("gate")
    owner.kill()
    controller = piply.start()
    piply.write("gate.open", "")
    run = by_task(controller.finished(controller.get("/api/runs")[0]["id"]))
    assert statuses(run) == dict.fromkeys(tasks, "success")
    assert piply.output(run, "user") is True
    eventually(lambda: not is_alive(pid))


def test_the_process_ends_with_its_group_under_a_controller(piply, step):
    failing = {"bad": step("fail", group="g"), "never": step("pid", "bad", group="g")}
    waiting = {"gate": step("gated", group="g"), "never": step("pid", group="g")}
    piply.apply(manifest("failing", tasks=failing), manifest("waiting", tasks=waiting))
    controller = piply.start()
    run = by_task(controller.finished(controller.post("/api/pipelines/failing/run")["id"]))
    assert statuses(run) == {"bad": "failed", "never": "skipped"}
    eventually(lambda: not is_alive(run["tasks"]["bad"]["details"]["group_pid"]))

    run_id = controller.post("/api/pipelines/waiting/run")["id"]
    pid = piply.reached("gate")
    controller.post(f"/api/runs/{run_id}/cancel")
    assert statuses(by_task(controller.finished(run_id))) == dict.fromkeys(waiting, "cancelled")
    assert not is_alive(pid)


def test_an_ephemeral_runs_inside_each_task_that_needs_it(piply, step):
    tasks = {
        "source": step("lock", ephemeral=True),
        "one": step("use", "source"),
        "middle": step("use", "source", ephemeral=True),
        "two": step("read", "middle", "source", kwargs={"name": "middle"}),
        "env": step("variable", kwargs={"name": "OWN"}, env={"OWN": "its own"}, ephemeral=True),
        "three": step("read", "env", kwargs={"name": "env"}),
        "leaf": step("pair", ephemeral=True),
        "off": step("lock", ephemeral=True, run_if="1 == 2"),
        "skipped": step("use", "off"),
        "bad": step("fail", ephemeral=True),
        "victim": step("pid", "bad"),
    }
    piply.apply(manifest("p", tasks=tasks))
    run = piply.run("p", exit=1)
    outputs = [piply.output(run, name) for name in ("source", "one", "two", "three", "leaf")]
    assert outputs == ["<ephemeral>", True, "True", "'its own'", [1, 2]]
    assert sorted(piply.read("calls").split()) == ["lock", "lock", "pair"]
    assert run["tasks"]["skipped"]["status"] == "skipped"
    assert run["tasks"]["victim"]["reason"] == "in bad: ValueError: no good"


def test_what_cannot_share_a_process_is_refused(piply, step):
    tasks = {
        "a": step("pid", group="g"),
        "b": step("pid", group="g", python="python3"),
        "e": step("pid", ephemeral=True, timeout="1s"),
        "c": shell("true", "e"),
    }
    piply.write("p.yaml", manifest("p", tasks=tasks))
    said = piply("validate", "-f", "p.yaml", exit=1).stderr
    for words in ("need the same `python`", "only inside a Python function", "its own `timeout`"):
        assert words in said
