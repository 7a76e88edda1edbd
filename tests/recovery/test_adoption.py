"""Tasks outlive their owner, and the next one learns how they ended."""

import os
import shutil
import signal

import pytest

from tests.driver import by_task, eventually, gate, is_alive, manifest, shell
from tests.recovery.running import start_flow

TWO_STEPS = {
    "long": shell(f"echo x >> starts; echo before; {gate('long')}; echo after"),
    "next": shell("echo {outputs.long} > next; exit 7", "long"),
}


@pytest.mark.parametrize("owner", ["controller", "command"])
@pytest.mark.parametrize("ends_unattended", [True, False])
def test_a_killed_owner_costs_nothing(piply, owner, ends_unattended):
    piply.apply(manifest("flow", tasks=TWO_STEPS))
    process = start_flow(piply)[0].process if owner == "controller" else piply.spawn("run", "flow")
    pid = piply.reached("long")

    process.kill()
    process.wait()
    assert "waiting for a controller" in piply.json("runs")[0]["reason"]
    if ends_unattended:
        piply.write("long.open", "")
        eventually(lambda: not is_alive(pid))
    heir = piply.start()
    piply.write("long.open", "")

    run = by_task(heir.finished("flow"))
    assert [task["exit_code"] for task in run["tasks"].values()] == [0, 7]
    assert piply("logs", "flow", "--task", "long").stdout == piply.read("next") == "before\nafter\n"
    assert piply.read("starts") == "x\n"


def test_a_dead_owner_never_blocks_a_later_run(piply):
    piply.apply(manifest("flow", tasks={"long": TWO_STEPS["long"]}))
    first = piply.spawn("run", "flow")
    piply.reached("long")
    first.kill()
    first.wait()
    piply.write("long.open", "")

    piply("run", "flow")

    assert [run["status"] for run in piply.json("runs")] == ["success", "success"]


def test_a_command_takes_over_only_the_runs_that_block_its_own(piply):
    def needing_a_token(name, **keys):
        tasks = {"long": shell(gate(name), **keys), "next": shell('test -n "$TOKEN"', "long")}
        return manifest(name, tasks=tasks)

    piply.apply(
        manifest("all", "Workspace", pools={"one": 1, "two": 2}),
        needing_a_token("apart", pool="two"),
        needing_a_token("blocking", pool="one"),
        manifest("mine", tasks={"a": shell("true", pool="two"), "b": shell("true", "a", pool="one")}),
    )
    controller = piply.start(env={"TOKEN": "x"})
    for name in ("apart", "blocking"):
        controller.post(f"/api/pipelines/{name}/run")
    pids = [piply.reached(name) for name in ("apart", "blocking")]
    controller.kill()
    piply.write("apart.open", "")
    piply.write("blocking.open", "")
    eventually(lambda: not any(map(is_alive, pids)))

    piply("run", "mine")

    assert piply.start(env={"TOKEN": "x"}).finished("apart")["status"] == "success"


def test_a_waiting_command_stands_in_for_a_controller_that_dies(piply):
    piply.apply(manifest("flow", tasks={"long": TWO_STEPS["long"], "next": shell("true", "long")}))
    controller = piply.start()
    command = piply.spawn("run", "flow")
    piply.reached("long")

    controller.kill()
    piply.write("long.open", "")

    assert command.wait() == 0
    assert f"controller (pid {controller.process.pid})" in command.stderr.read()


@pytest.mark.parametrize("whose", ["task", "run"])
def test_timeouts_hold_with_no_owner(piply, whose):
    limit = {"timeout": "2s"}
    keys = limit if whose == "task" else {"allow_failure": True}
    task = shell(f"kill -9 $(cat owner); {gate('long')}", **keys)
    piply.apply(manifest("flow", tasks={"long": task}, **(limit if whose == "run" else {})))
    controller = piply.start()
    piply.write("owner", str(controller.process.pid))
    piply("run", "flow", "--detach")

    pid = piply.reached("long")
    eventually(lambda: not is_alive(pid))

    assert controller.process.wait() == -signal.SIGKILL
    run = piply.start().finished("flow")
    reason = {"task": "long: timed out after 2s", "run": "the run timed out after 2s"}[whose]
    assert (run["status"], run["reason"]) == ("failed", reason)


@pytest.mark.parametrize("owner_too", [False, True])
def test_a_dead_supervisor_interrupts_its_tasks_and_frees_their_slots(piply, owner_too):
    task = shell(f"[ -e supervisor ] && exit; echo $PPID > supervisor; {gate('long')}", pool="one")
    piply.apply(
        manifest("all", "Workspace", pools={"one": 1}),
        manifest("flow", retry={"attempts": 1}, tasks={"long": task}),
    )
    controller, run_id, pid = start_flow(piply)

    if owner_too:
        controller.kill()
    os.kill(int(piply.read("supervisor")), signal.SIGKILL)
    if owner_too:
        controller = piply.start()

    first = controller.finished(run_id)
    assert first["status"] == "interrupted"
    assert eventually(lambda: not is_alive(pid))
    assert controller.finished(first["followers"][0]["id"])["status"] == "success"


def test_stop_leaves_tasks_running_and_can_still_cancel_them(piply):
    piply.apply(manifest("flow", tasks=TWO_STEPS))
    controller, _, pid = start_flow(piply)

    assert "1 task is still running" in piply("stop").stdout

    assert controller.process.wait() == 0
    assert is_alive(pid)
    assert "No controller" in piply("stop").stdout
    assert "no controller is running to drain" in piply("stop", "--drain", exit=1).stderr
    piply("run", "flow", "--detach")
    assert "still running" not in piply("stop", "--cancel").stdout
    assert [run["status"] for run in piply.json("runs")] == ["queued", "cancelled"]
    assert not is_alive(pid)


@pytest.mark.parametrize(("flag", "status"), [("--drain", "failed"), ("--cancel", "cancelled")])
def test_stop_can_wait_for_runs_or_end_them(piply, flag, status):
    piply.apply(manifest("flow", tasks=TWO_STEPS))
    controller, _, pid = start_flow(piply)
    controller.post("/api/pipelines/flow/run")

    stop = piply.spawn("stop", flag)
    if flag == "--drain":
        eventually(lambda: controller.get("/api/status")["controller"]["stopping"])
        piply.write("long.open", "")

    assert (stop.wait(), controller.process.wait()) == (0, 0)
    assert [run["status"] for run in piply.json("runs")] == ["queued", status]
    assert not is_alive(pid)


def test_a_second_controller_is_refused_with_the_pid_of_the_first(piply):
    first = piply.start()

    assert f"pid {first.process.pid}" in piply("start", "--port", "0", exit=1).stderr
    assert eventually(lambda: piply.json("status")["healthy"])


def test_a_controller_ends_when_its_state_folder_goes(piply):
    controller = piply.start()
    eventually(lambda: piply.json("status")["healthy"])

    shutil.move(piply.state, piply.root / "elsewhere")

    assert controller.process.wait() == 1
    assert "was deleted or replaced" in controller.log.read_text()
