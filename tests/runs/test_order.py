"""Which task starts next, and what limits how many run."""

import itertools

from piply.operations import runs
from tests.driver import by_task, eventually, gate, manifest, shell

NOTE = "echo {task_id} >> order"


def most_at_once(tasks):
    steps = sorted([(task["started_at"], 1) for task in tasks] + [(task["ended_at"], -1) for task in tasks])
    return max(itertools.accumulate(step for _, step in steps))


def test_priority_orders_ready_tasks_and_never_bypasses_a_dependency(piply):
    tasks = {
        "plain": shell(NOTE),
        "low": shell(NOTE, priority="low"),
        "starred**": shell(NOTE),
        "urgent": shell(NOTE, "low", priority=100),
        "key_wins***": shell(NOTE, priority=1),
        "plain_too": shell(NOTE),
    }
    piply.apply(manifest("flow", max_parallel_tasks=1, priority=10, tasks=tasks))

    run = piply.run("flow")

    expected = ["starred", "key_wins", "plain", "plain_too", "low", "urgent"]
    assert piply.read("order").split() == expected
    assert piply("tasks", "list", "flow", "-o", "name").stdout.split() == expected
    assert [run["tasks"][name]["priority"] for name in expected] == [12, 11, 10, 10, 9, 110]


def test_one_queue_serves_all_runs(piply):
    piply.apply(
        manifest("all", "Workspace", max_parallel_tasks=1),
        manifest("first", tasks={"a0": shell(NOTE), "a3": shell(NOTE, priority=3)}),
        manifest("second", priority=2, tasks={"b2": shell(NOTE), "b0": shell(NOTE, priority=-2)}),
    )
    queued = [piply.json("run", name, "--detach") for name in ("first", "second")]
    assert "controller" in queued[0]["reason"]

    controller = piply.start()

    assert [controller.finished(run["id"])["status"] for run in queued] == ["success", "success"]
    assert piply.read("order").split() == ["a3", "b2", "a0", "b0"]


def test_a_full_pool_holds_up_only_its_own_tasks_and_says_so(piply):
    tasks = {
        "holder": shell(gate("holder"), pool="db", priority=3),
        "blocked": shell("true", pool="db", priority=2),
        "free": shell("touch free"),
        "last": shell("true", "blocked"),
    }
    piply.apply(manifest("all", "Workspace", pools={"db": 1}), manifest("flow", tasks=tasks))
    controller = piply.start()
    run_id = controller.post("/api/pipelines/flow/run")["id"]
    second = controller.post("/api/pipelines/flow/run")["id"]

    eventually(lambda: (piply.root / "free").exists())
    waiting = by_task(controller.get(f"/api/runs/{run_id}"))["tasks"]
    assert (waiting["blocked"]["status"], waiting["blocked"]["reason"]) == (
        "queued",
        "waiting for a slot in the pool 'db'",
    )
    assert (waiting["last"]["status"], waiting["last"]["reason"]) == ("pending", "waiting for blocked")
    assert "max_concurrent_runs is 1" in controller.get(f"/api/runs/{second}")["reason"]

    piply.write("holder.open", "")
    assert controller.finished(second)["started_at"] >= controller.finished(run_id)["ended_at"]


def test_a_run_fills_its_slots_and_no_more(piply):
    piply.apply(
        manifest("flow", max_parallel_tasks=3, tasks={f"t{n}": shell("sleep 0.02") for n in range(20)})
    )

    assert most_at_once(list(piply.run("flow")["tasks"].values())) == 3


def test_limits_hold_between_commands_with_no_controller(piply):
    piply.apply(
        manifest("all", "Workspace", pools={"db": 1}),
        *(manifest(name, tasks={f"t{n}": shell("sleep 0.05", pool="db") for n in range(4)}) for name in "ab"),
    )

    commands = [piply.spawn("run", name) for name in "aabb"]

    assert [command.wait() for command in commands] == [0] * 4
    details = [runs.show(piply.project(), run["id"]) for run in piply.json("runs")]
    assert most_at_once([task for run in details for task in run["tasks"]]) == 1
    assert most_at_once([run for run in details if run["pipeline_id"] == "a"]) == 1
