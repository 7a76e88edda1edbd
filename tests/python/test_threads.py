import asyncio
import contextvars
import functools
import json
import signal
import sys
import threading
from pathlib import Path

import pytest

import piply as api
from piply import InputError, Pipeline, Task
from tests.driver import REPOSITORY, manifest, shell


def statuses(report):
    return {name: task.status for name, task in report.items()}


def fail():
    raise ValueError("no good")


def add(one, other):
    return one + other


def logged(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


@logged
def wrapped(context):
    return context["task_id"]


class Doubler:
    def __init__(self):
        self.factor = 2

    @logged
    def __call__(self, context):
        return context["partial"] * self.factor


async def awaited(context):
    await asyncio.sleep(0)
    return context["lambda"]


def test_any_callable_runs_and_is_recorded(here):
    import jsonschema

    lock, request = threading.Lock(), contextvars.ContextVar("request")
    request.set("mine")
    tasks = [
        Task("lambda", lambda: lock),
        Task("partial", functools.partial(add, 1), args=[2]),
        Task("object", Doubler(), depends_on="partial"),
        Task("wrapped", wrapped),
        Task("async", awaited, depends_on=["lambda"]),
        Task("builtin", request.get),
        Task("literal", add, args=("{ds}",), kwargs={"other": "${HOME}"}),
        Task("exit", sys.exit),
        Task("broken", fail),
        Task("after", add, depends_on="broken"),
    ]
    pipeline = Pipeline("etl", tasks)
    report = pipeline.run(threads=3)
    assert list(here.iterdir()) == []
    outputs = [lock, 3, 6, "wrapped", lock, "mine", "{ds}${HOME}", None, None, None]
    assert [task.output for task in report.values()] == outputs
    assert (report.status, report.reason) == ("failed", "broken: ValueError: no good")
    assert "after    skipped     broken did not succeed" in repr(report)
    with pytest.raises(api.RunFailedError, match="etl failed: broken") as raised:
        report.raise_for_status()
    assert raised.value.__cause__ is report["broken"].exception
    assert report["broken"].traceback.splitlines()[1].endswith("in fail")

    report = pipeline.run(threads=3, artifacts_dir="out")
    results = json.loads((here / "out" / report.run_id / "run_results.json").read_text())
    (schema,) = (REPOSITORY / "schemas").glob("run?results*")
    jsonschema.validate(results, json.loads(schema.read_text()))
    assert (results["workflow_name"], results["caller_path"]) == ("etl", __file__)
    found = {task["name"]: task for task in results["tasks"]}
    names = {"partial": "add", "object": "Doubler.__call__", "wrapped": "wrapped", "after": "add"}
    assert {name: found[name]["func_qualname"] for name in names} == names
    assert found["lambda"]["func_qualname"].endswith("<lambda>")
    assert {found[name]["func_source_path"] for name in (*names, "lambda")} == {__file__}
    assert found["partial"]["func_source_line"] == add.__code__.co_firstlineno
    assert found["object"]["func_source_line"] == Doubler.__call__.__wrapped__.__code__.co_firstlineno
    assert found["partial"]["thread_name"] in ("piply-1", "piply-2", "piply-3")
    assert found["broken"]["traceback"] in Path(found["broken"]["log_path"]).read_text()
    assert "broken did not succeed" in Path(found["after"]["log_path"]).read_text()


def test_order_and_limits():
    started = []

    def task(name, **keys):
        return Task(name, started.append, args=[name], **keys)

    pipeline = Pipeline(
        "p", [task("low"), task("urgent", priority=5, depends_on="low"), task("x"), task("high", priority=1)]
    )
    pipeline.run(threads=1)
    assert started == [step.name for step in pipeline.plan()] == ["high", "low", "urgent", "x"]

    barrier = threading.Barrier(4, timeout=30)
    tasks = [
        Task(f"t{n}", lambda: (barrier.wait(), threading.get_ident())[1], depends_on="t") for n in range(12)
    ]
    report = Pipeline("p", [Task("t", int), *tasks]).run(threads=4).raise_for_status()
    assert len({report[task.name].output for task in tasks}) == 4

    # No task waits for one that it does not depend on.
    done = threading.Event()
    tasks = [Task("slow", done.wait, args=[30]), Task("a", int), Task("b", done.set, depends_on="a")]
    assert Pipeline("p", tasks).run(threads=2)["slow"].output is True
    assert [thread for thread in threading.enumerate() if thread.name.startswith("piply-")] == []


def test_a_long_chain_on_many_threads_runs_each_task_once():
    seen = []
    tasks = [
        Task(f"t{n}", seen.append, args=[n], depends_on=f"t{n - 3}" if n > 2 else ()) for n in range(6000)
    ]
    assert Pipeline("p", tasks).run(threads=16).ok
    assert [[n for n in seen if n % 3 == lane] for lane in range(3)] == [
        [*range(lane, 6000, 3)] for lane in range(3)
    ]


def test_retries_and_failure_rules():
    order = []

    def flaky():
        order.append("flaky")
        return 1 / (order.count("flaky") // 3)

    tasks = [
        Task("flaky", flaky, max_retries=3, retry_delay="20ms", priority=1),
        Task("meanwhile", order.append, args=["meanwhile"]),
        Task("broken", fail, max_retries=1),
        Task("skips", int, depends_on="broken"),
        Task("fails", int, depends_on="broken", on_upstream_failure="fail"),
        Task(
            "goes_on",
            lambda context: "broken" in context,
            depends_on="broken",
            on_upstream_failure="continue",
        ),
        Task("off", int, enabled=False),
        Task("unmet", int, depends_on="flaky", run_if="{outputs.flaky} > 1"),
        Task("met", int, depends_on="flaky", run_if="{outputs.flaky} == 1"),
        Task("code", sys.exit, args=[3]),
    ]
    report = Pipeline("p", tasks).run(threads=1)

    assert order == ["flaky", "meanwhile", "flaky", "flaky"]
    assert (report["flaky"].attempts, report["flaky"].exception, report["broken"].attempts) == (3, None, 2)
    assert " ".join(statuses(report).values()) == (
        "success success failed skipped failed success skipped skipped success failed"
    )
    assert (report["goes_on"].output, report["code"].error) == (False, "exited with code 3")
    assert Pipeline("p", [Task("a", fail, allow_failure=True)]).run(threads=1).ok


def test_context_parameters_and_entities():
    pull = Task("pull", lambda context: (context["region"], context["params"]["n"], context["out"]))
    own = Task("own", lambda context: context["pull"][0], depends_on=pull)
    merge = Task("merge", lambda context: context, depends_on=own, entities=False)
    keys = {"entities": {"region": ["eu", "us"]}, "variables": {"out": "/{tenant}"}}
    pipeline = Pipeline("p", [pull, own, merge], params={"n": {"type": "integer"}}, **keys)
    with pytest.raises(InputError, match="needs a value for 'n'"):
        pipeline.run(threads=2, tenant="acme")

    report = pipeline.run(threads=2, params={"n": 5}, tenant="acme", artifacts_dir="out")

    context = report["merge"].output
    assert list(report) == list(pipeline) == ["eu.pull", "us.pull", "eu.own", "us.own", "merge"]
    assert context["mapped"]["own"] == {"eu": "eu", "us": "us"}
    assert context["us.pull"] == ("us", 5, "/acme")
    assert (context["run_id"], context["artifacts_dir"]) == (report.run_id, str(report.artifacts_dir))


def test_selection_borrows_from_the_last_success():
    numbers = iter(range(1, 9))
    extract = Task("extract", lambda: [next(numbers)])
    load = extract >> Task("load", lambda context: context["extract"])
    pipeline = Pipeline("p", [extract, load, extract >> Task("blind", int, tags="quick")])
    with pytest.raises(InputError, match="load needs the output of extract"):
        pipeline.run(threads=2, select="load")
    assert statuses(pipeline.run(threads=2, select="tag:quick")) == {"blind": "success"}

    first = pipeline.run(threads=2, select="*load")
    assert pipeline.run(threads=2, exclude=["extract", "blind"])["load"].output is first["extract"].output
    assert pipeline.status()["load"].last == "success"
    with pytest.raises(InputError, match="these parameters"):
        pipeline.run(threads=2, select="load", params={"day": 2})
    assert next(numbers) == 2


def test_hooks_get_what_they_ask_for():
    heard = []
    hooks = {
        "on_render": lambda pipeline: heard.append(pipeline["tasks"]),
        "on_finish": lambda report: heard.append(report["tasks"][0]["status"]),
        "on_failure": lambda traceback: heard.append(traceback.splitlines()[-1]),
    }
    assert Pipeline("p", [Task("a", int)], **hooks).run(threads=1).ok
    assert not Pipeline("p", [Task("b", fail)], **hooks).run(threads=1).ok
    assert heard == [["a"], "success", ["b"], "ValueError: no good"]

    report = Pipeline("p", [Task("a", heard.clear)], on_render=fail).run(threads=1, artifacts_dir="out")
    assert (report.status, report.reason, report["a"].attempts) == (
        "failed",
        "on_render: ValueError: no good",
        0,
    )
    assert Pipeline("p", [Task("a", int)], on_finish=fail).run(threads=1).status == "failed"


def test_groups_take_turns_and_ephemerals_run_inside():
    order = []
    made = Task("made", lambda: order.append("made") or object(), ephemeral=True)
    tasks = [
        made,
        Task("one", lambda context: context["made"], depends_on=made),
        Task("two", lambda context: context["made"], depends_on=made),
        Task("far", lambda context: "made" in context, depends_on="two"),
        Task("leaf", int, ephemeral=True),
        Task("first", order.append, args=["first"], group="g", priority=9),
        Task("second", order.append, args=["second"], group="g", depends_on=["one", "far"]),
        Task("bad", fail, ephemeral=True),
        Task("user", int, depends_on="bad"),
    ]
    report = Pipeline("p", tasks).run(threads=4)

    assert order == ["made", "made", "first", "second"]
    assert report["one"].output is not report["two"].output
    assert [report[name].output for name in ("made", "far", "leaf")] == [None, False, 0]
    assert report["user"].error == "in bad: ValueError: no good"


def test_what_needs_a_process_is_refused_before_anything_runs():
    ran = []
    tasks = [
        Task("fine", ran.append, args=[1]),
        Task("slow", int, timeout=5),
        Task("own", int, env={"A": 1}),
        Task("shell", type="cli", command="true"),
    ]
    with pytest.raises(
        InputError, match=r"(?s)'slow' has `timeout`.*'own' has `env`.*'shell' is of type cli"
    ):
        Pipeline("p", tasks).run(threads=1)
    with pytest.raises(InputError, match="pipeline 'p' has `retry`"):
        Pipeline("p", tasks[:1], retry={"attempts": 1}).run(threads=1)
    assert ran == []
    assert Pipeline("p", tasks).run(threads=1, select="fine").ok


def test_a_loaded_pipeline_runs_on_threads(piply, monkeypatch, caplog):
    monkeypatch.setenv("WAREHOUSE_PASSWORD", "hunter2-hunter2")
    piply.write(
        "m/tools.py",
        """
        import threading, time
        busy = threading.Lock()
        def alone(text):
            assert busy.acquire(blocking=False)
            time.sleep(0.01)
            busy.release()
            return {"text": text, "module": id(busy)}
        def leak(password):
            raise ValueError(password)
        """,
    )
    alone = {"call": "tools.py:alone", "pool": "one"}
    tasks = {
        "a": {**alone, "args": ["{tenant}"]},
        "b": {**alone, "args": ["x"]},
        "c": {**alone, "args": ["{outputs.a.text}!"], "depends_on": "a"},
        "leak": {"call": "tools.py:leak", "args": ["${WAREHOUSE_PASSWORD}"]},
        "sh": shell("true"),
    }
    piply.write("m/p.yaml", manifest("w", "Workspace", pools={"one": 1}) + manifest("p", tasks=tasks))
    argv = sys.argv[:]

    report = api.load("m")["p"].run(threads=4, tenant="acme", exclude="sh", artifacts_dir="out")

    assert report["c"].output == {"text": "acme!", "module": report["b"].output["module"]}
    written = "".join(file.read_text() for file in report.artifacts_dir.rglob("*.*"))
    assert "ValueError: ***" in written
    assert "hunter2" not in written + caplog.text + repr(report)
    assert sys.argv == argv
    assert not piply.state.exists()


INTERRUPTED = """
import asyncio, os, pathlib, threading, time
from piply import Pipeline, Task

def wait(name, how):
    try:
        pathlib.Path(f"{name}.pid").write_text(str(os.getpid()))
        how()
    finally:
        print(name, end=" ", flush=True)

def spin():
    while True:
        time.sleep(0.01)

async def sleeper():
    try:
        pathlib.Path("async.pid").write_text("1")
        await asyncio.sleep(600)
    finally:
        print("async", end=" ", flush=True)

tasks = [
    Task("busy", wait, args=["busy", spin], max_retries=5),
    Task("async", sleeper),
    Task("stuck", wait, args=["stuck", lambda: time.sleep(600)]),
    Task("queued", print),
]
Pipeline("p", tasks, on_failure=lambda: print("hook")).run(threads=3, artifacts_dir="out")
"""


def test_ctrl_c_stops_the_functions_and_keeps_the_results(piply, script):
    process = script(INTERRUPTED)
    for name in ("busy", "async", "stuck"):
        piply.reached(name)
    process.send_signal(signal.SIGINT)
    stdout, stderr = process.communicate()

    assert sorted(stdout.replace("busy", " busy ").split()) == ["async", "busy"]
    assert (process.returncode, stderr.count("Traceback")) == (-signal.SIGINT, 1)
    results = json.loads(next(piply.root.glob("out/*/run_results.json")).read_text())
    assert {results["status"], *(task["status"] for task in results["tasks"])} == {"cancelled"}
    assert [task["attempts"] for task in results["tasks"]] == [1, 1, 1, 0]
