"""Further tries, of a task and of a run."""

from contextlib import closing

import pytest

from piply.operations import launch, runs
from piply.runner.ownership import Owner
from piply.runner.runner import Runner
from tests.driver import eventually, manifest, shell

THIRD_TIME = "echo x >> tries; echo try $(wc -l < tries); [ $(wc -l < tries) -ge 3 ]"


def test_a_task_is_retried_and_each_attempt_keeps_its_log(piply):
    piply.apply(manifest("flow", tasks={"flaky": shell(THIRD_TIME, retry={"attempts": 2})}))

    run = piply.run("flow")

    task = run["tasks"]["flaky"]
    assert (task["attempt"], [each["status"] for each in task["earlier_attempts"]]) == (3, ["failed"] * 2)
    assert piply("logs", run["id"]).stdout == "[flaky] try 1\n[flaky #2] try 2\n[flaky #3] try 3\n"
    assert piply("logs", run["id"], "--task", "flaky", "--attempt", "2").stdout == "try 2\n"


@pytest.mark.parametrize(
    ("mode", "attempts", "exit", "firsts"), [("resume", 2, 0, 1), ("startover", 2, 0, 3), ("resume", 1, 1, 1)]
)
def test_a_run_is_retried_and_the_command_waits_for_the_last_try(piply, mode, attempts, exit, firsts):
    tasks = {"first": shell("echo x >> firsts"), "flaky": shell(THIRD_TIME, "first")}
    piply.apply(manifest("flow", retry={"attempts": attempts, "mode": mode}, tasks=tasks))

    piply("run", "flow", exit=exit)

    tries = piply.json("runs")
    assert len(tries) == attempts + 1
    assert [run["retry_of"] for run in tries] == [*(run["id"] for run in tries[1:]), None]
    assert len(piply.read("firsts").split()) == firsts


def test_retry_keeps_the_definition_unless_latest_is_asked_for(piply):
    def version(command):
        tasks = {
            "first": shell("echo x >> firsts"),
            "second": shell(command, "first"),
            "tidy": shell("echo x >> tidied", "second", on_upstream_failure="continue"),
        }
        return manifest("flow", tasks=tasks)

    piply.apply(version("false"))
    piply("run", "flow", exit=1)
    piply.apply(version("true"))

    assert "--latest" in piply("retry", "flow", exit=1).stderr
    piply("retry", "flow", "--latest")
    assert (len(piply.read("firsts").split()), len(piply.read("tidied").split())) == (1, 3)

    assert "succeeded" in piply("retry", "flow", exit=1).stderr
    assert "Did you mean 'first'" in piply("tasks", "retry", "flow", "frist", exit=1).stderr
    piply("tasks", "retry", "flow", "first")
    assert (len(piply.read("firsts").split()), len(piply.read("tidied").split())) == (2, 4)


def test_delays_grow_and_outlast_their_owner(piply, clock):
    policy = {"attempts": 2, "delay_seconds": 1000, "backoff": 3}
    tasks = {"fail": shell("false", retry=policy)}
    piply.apply(manifest("flow", retry={"attempts": 1, "delay_seconds": 50_000}, tasks=tasks))
    project = piply.project(clock=clock)
    start = clock.now
    launch.run(project, "flow")

    def attempts_at(seconds):
        """What a new owner, at that time, brings about before all is waiting again."""
        clock.now = start + seconds
        with closing(Runner(project.db, Owner(project.folder, "all"))) as runner:

            def at_rest():
                runner.turn(clock.now)
                found = [runs.show(project, run["id"])["tasks"][0] for run in runs.search(project)]
                return all(task["status"] != "running" for task in found) and found

            return [task["attempt"] for task in eventually(at_rest)]

    # An attempt ends by the real clock, so each delay counts from about `start`.
    assert attempts_at(0) == [1]
    assert attempts_at(900) == [1]
    assert attempts_at(1200) == [2]
    assert attempts_at(2900) == [2]
    assert attempts_at(3200) == [0, 3]
    assert attempts_at(53_100) == [0, 3]
    assert attempts_at(53_300)[0] > 0


def test_two_tries_of_the_same_work_are_never_active_or_finished_twice(piply):
    piply.apply(manifest("flow", retry={"attempts": 1}, tasks={"a": shell("test -e fixed")}))
    second = piply.run("flow", exit=1)
    third = piply.json("retry", second["retry_of"], "--detach")["id"]

    assert f"retried already, as {third}" in piply("retry", second["id"], "--detach", exit=1).stderr
    assert f"retry {third} is queued" in piply("cancel", second["id"], exit=1).stderr
    piply("cancel", third)
    piply.write("fixed", "")
    piply("retry", third)
    assert "which succeeded" in piply("retry", second["id"], exit=1).stderr
