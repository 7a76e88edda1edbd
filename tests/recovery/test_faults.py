"""What goes wrong with one run, or between a commit and its attempt's start, stays small."""

import signal
import sqlite3
from contextlib import closing

import pytest

from tests.driver import by_task, eventually, gate, is_alive, manifest, shell

# Stand-ins for a fault in piply, at each step of a run's life.
POISONS = {
    "start": "UPDATE runs SET inputs = '{' WHERE pipeline_id = 'poisoned'",
    "save": "CREATE TRIGGER t BEFORE INSERT ON outputs WHEN NEW.task_id = 'bad' {refuse}",
    "end": "CREATE TRIGGER t BEFORE INSERT ON runs WHEN NEW.trigger = 'pipeline' {refuse}",
}


@pytest.mark.parametrize("step", POISONS)
def test_a_run_that_the_runner_cannot_handle_fails_alone(piply, step):
    tasks = {"bad": shell(gate("bad")), "beside": shell(gate("beside"), pool="one")}
    piply.apply(
        manifest("all", "Workspace", pools={"one": 1}),
        manifest("poisoned", tasks=tasks, triggers_on_success=["sound"]),
        manifest("sound", tasks={"a": shell("true", pool="one")}),
    )
    piply("run", "poisoned", "--detach")
    with closing(sqlite3.connect(piply.state / "state.db")) as db:
        db.executescript(POISONS[step].replace("{refuse}", "BEGIN SELECT RAISE(ABORT, 'poison'); END"))

    controller = piply.start()
    pids = [] if step == "start" else [piply.reached("beside")]
    piply.write("bad.open", "")
    if step == "end":
        piply.write("beside.open", "")

    listed = eventually(lambda: controller.get("/api/runs", status="failed"))
    assert ("JSONDecodeError" if step == "start" else "poison") in listed[0]["reason"]
    assert piply.run("sound")["status"] == "success"
    assert eventually(lambda: not any(map(is_alive, pids)))
    assert controller.get("/api/status")["healthy"]


@pytest.mark.parametrize("handed_over", [False, True])
def test_ctrl_c_cancels_all_of_a_long_backfill_and_starts_no_more(piply, handed_over):
    piply.apply(manifest("flow", schedule={"every": "1h"}, tasks={"a": shell(gate("a"))}))
    if handed_over:
        piply("pause", "flow")
        piply.start()
    command = piply.spawn("backfill", "flow", "--from", "2020-01-01", "--to", "2020-01-20")
    piply.reached("a")
    assert any(line.startswith("Run ") for line in command.stderr)

    command.send_signal(signal.SIGINT)

    command.communicate(timeout=120)
    runs = piply.json("runs", "--limit", 2000)
    assert {run["status"] for run in runs} == {"cancelled"}
    assert sum(bool(run["started_at"]) for run in runs) == 1


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_a_task_that_was_being_prepared_is_started_by_the_next_controller(piply, how):
    piply.write("vault.sh", f"{gate('vault')}; echo hunter22")
    piply.apply(
        manifest("all", "Workspace", secrets={"backend": "command", "command": "sh vault.sh"}),
        manifest("flow", tasks={"a": shell("test ${secret:WORD} = hunter22")}),
    )
    controller = piply.start()
    controller.post("/api/pipelines/flow/run")
    piply.reached("vault")

    controller.process.send_signal(how)
    controller.process.wait()
    piply.write("vault.open", "")

    task = by_task(piply.start().finished("flow"))["tasks"]["a"]
    assert (task["status"], task["attempt"]) == ("success", 1)
