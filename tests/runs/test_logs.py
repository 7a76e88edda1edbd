"""Reading logs."""

from tests.driver import eventually, gate, manifest, shell


def test_filters_and_pages_lose_nothing(piply):
    tasks = {
        "many": shell("seq 500000"),
        "wide": shell("python -c \"print('é' * 1500000, end='')\"", "many"),
        "quiet": shell("true"),
    }
    piply.apply(manifest("flow", tasks=tasks))
    run_id = piply.run("flow")["id"]

    def logs(*options):
        return piply("logs", run_id[:6], *options).stdout

    assert logs("--task", "many").split() == [str(number) for number in range(1, 500_001)]
    assert logs("--task", "wide") == "é" * 1_500_000
    assert logs("--grep", "499999") == "[many] 499999\n"
    assert logs("--task", "many", "--tail", "2") == "499999\n500000\n"
    assert len(logs("--task", "many", "--tail", "20000").split()) == 20_000
    assert logs("--task", "quiet") == ""
    assert piply.json("logs", run_id, "--grep", "499999") == [
        {"task_id": "many", "attempt": 1, "text": "499999\n"}
    ]
    assert "no attempt 2" in piply("logs", run_id, "--attempt", 2, exit=1).stderr
    assert "Did you mean 'many'" in piply("logs", run_id, "--task", "mny", exit=1).stderr


def test_follow_prints_each_line_once_as_it_comes(piply):
    tasks = {"a": shell(f"echo one; {gate('a')}; echo two"), "b": shell("printf three", "a")}
    piply.apply(manifest("flow", tasks=tasks))
    piply.spawn("run", "flow")
    piply.reached("a")

    follower = piply.spawn("logs", "flow", "--follow")

    assert follower.stdout.readline() == "[a] one\n"
    piply.write("a.open", "")
    assert follower.stdout.read() == "[a] two\n[b] three\n"


def test_a_task_that_hangs_shows_its_unfinished_line(piply):
    piply.apply(manifest("flow", tasks={"a": shell(rf"printf 'Connecting \303'; {gate('a')}")}))
    piply.spawn("run", "flow")
    piply.reached("a")

    assert eventually(lambda: piply("logs", "flow").stdout) == "[a] Connecting \n"
