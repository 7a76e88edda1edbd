"""How failures, conditions, timeouts and cancels end tasks and runs."""

import signal

import pytest

from tests.driver import eventually, gate, is_alive, manifest, shell, statuses


def test_upstream_failure_rules(piply):
    tasks = {
        "broken": shell("echo the cause; exit 3"),
        "skips": shell("true", "broken"),
        "skips_too": shell("true", "skips"),
        "fails": shell("true", "broken", on_upstream_failure="fail"),
        "goes_on": shell("true", "skips", on_upstream_failure="continue"),
        "after": shell("true", "goes_on"),
        "apart": shell("true"),
    }
    piply.apply(manifest("flow", tasks=tasks))

    run = piply.run("flow", exit=1)

    assert statuses(run) == {
        "broken": "failed",
        "skips": "skipped",
        "skips_too": "skipped",
        "fails": "failed",
        "goes_on": "success",
        "after": "success",
        "apart": "success",
    }
    assert run["tasks"]["broken"]["exit_code"] == 3
    assert run["tasks"]["skips_too"]["reason"] == "broken did not succeed"
    assert (run["status"], run["reason"]) == ("failed", "broken: exited with code 3 (and 1 more)")
    assert "| the cause" in piply("run", "flow", exit=1).stderr


def test_conditions_skip_dependents_and_a_fan_in_only_when_all_instances_skip(piply):
    tasks = {
        "some": shell("true", run_if="{part} == 'a'"),
        "none": shell("true", run_if="{part} == 'z'"),
        "after_some": shell("true", "some"),
        "join_some": shell("true", "some", entities=False),
        "join_none": shell("true", "none", "some", entities=False),
        "off": shell("false", enabled=False, entities=False),
        "after_off": shell("false", "off", entities=False, on_upstream_failure="continue"),
        "tolerated": shell("false", allow_failure=True, entities=False),
        "after_tolerated": shell("true", "tolerated", entities=False),
    }
    piply.apply(manifest("flow", entities={"part": ["a", "b"]}, tasks=tasks))

    run = piply.run("flow")

    assert run["status"] == "success"
    assert {name for name, status in statuses(run).items() if status != "skipped"} == {
        "a.some",
        "a.after_some",
        "join_some",
        "tolerated",
    }
    assert all(task["reason"] for task in run["tasks"].values() if task["status"] != "success")


STUBBORN = "setsid sh -c 'trap \"\" TERM; echo $$ > child.pid; exec sleep 600' & " + gate("task")


@pytest.mark.parametrize("way", ["command", "ctrl-c", "sigterm", "no owner", "controller"])
def test_cancel_leaves_no_process_and_no_retry(piply, way):
    tasks = {"long": shell(STUBBORN, kill_grace_period="100ms"), "next": shell("touch next", "long")}
    piply.apply(manifest("flow", retry={"attempts": 2}, tasks=tasks))
    if way == "controller":
        piply.start()
    command = piply.spawn("run", "flow")
    pids = [piply.reached("task"), piply.reached("child")]

    if way == "no owner":
        command.kill()
        command.wait()
    if way in ("ctrl-c", "sigterm"):
        command.send_signal(signal.SIGINT if way == "ctrl-c" else signal.SIGTERM)
    else:
        assert "cancelled" in piply("cancel", "flow").stdout

    assert command.wait() == (-9 if way == "no owner" else 1)
    assert [run["status"] for run in piply.json("runs")] == ["cancelled"]
    assert eventually(lambda: not any(map(is_alive, pids)))
    assert not (piply.root / "next").exists()
    assert "already ended" in piply("cancel", "flow", exit=1).stderr


def test_timeouts_of_a_task_and_of_a_run(piply):
    piply.apply(
        manifest("task", tasks={"long": shell("sleep 600", timeout="100ms")}),
        manifest("whole", timeout="300ms", tasks={"long": shell("sleep 600"), "next": shell("true", "long")}),
    )

    assert piply.run("task", exit=1)["reason"] == "long: timed out after 100ms"
    whole = piply.run("whole", exit=1)
    assert whole["status"] == "failed"
    assert "timed out after" in whole["reason"]
    assert whole["tasks"]["next"]["started_at"] is None


def test_a_function_that_misbehaves_harms_only_itself(piply):
    piply.write(
        "work.py",
        """
        import os, signal, sys
        def raises(): raise ValueError("boom \\udcff")
        def exits(): sys.exit(4)
        def crashes(): os.kill(os.getpid(), signal.SIGSEGV)
        def garbles(): os.write(1, b"\\xff\\xfe ok\\n"); return "\\udcff"
        def fine(): return 1
        """,
    )
    names = ["raises", "exits", "crashes", "garbles", "fine"]
    piply.apply(manifest("flow", tasks={name: {"path": "work.py", "function": name} for name in names}))

    run = piply.run("flow", exit=1)

    assert list(statuses(run).values()) == ["failed", "failed", "failed", "success", "success"]
    assert "SIGSEGV" in run["tasks"]["crashes"]["reason"]
    logs = piply("logs", run["id"]).stdout
    assert 'work.py", line 3, in raises' in logs
    assert "[garbles] \ufffd\ufffd ok" in logs


def test_a_run_keeps_the_definition_that_it_was_queued_with(piply):
    def version(word):
        tasks = {"wait": shell(gate("wait")), "say": shell("echo {word} >> said", "wait")}
        return manifest("flow", variables={"word": word}, tasks=tasks)

    piply.apply(version("old"))
    queued = piply.json("run", "flow", "--detach")
    piply.apply(version("new"))
    piply.write("wait.open", "")

    assert piply.start().finished(queued["id"])["status"] == "success"
    assert piply.read("said") == "old\n"
