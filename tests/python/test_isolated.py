import json
import os
import signal
from pathlib import Path

import pytest

import piply as api
from piply import InputError, Pipeline, Task
from piply.operations import drafts
from tests.driver import gate, is_alive, manifest, shell

STEPS = """
import dataclasses, os, pathlib

@dataclasses.dataclass
class Row:
    pid: int

def extract():
    pathlib.Path("raw.txt").write_text("raw")
    return Row(os.getpid())

def load(suffix, context):
    return context["extract"], os.environ["TARGET"] + suffix

def stumble():
    if not os.path.exists("tried"):
        open("tried", "w").close()
        raise ValueError("not yet")

def finished(report):
    pathlib.Path("finished").write_text(report["workflow_name"])
"""


def test_importable_functions_get_a_process_and_a_record(piply):
    piply.write("steps.py", STEPS)
    import steps

    extract = Task("extract", steps.extract, products="raw.txt")
    load = extract >> Task("load", steps.load, args=["{x}"], env={"TARGET": "db"}, timeout=60)
    tasks = [extract, load, Task("stumble", steps.stumble)]
    pipeline = Pipeline("etl", tasks, retry={"attempts": 1}, schedule={"every": 1}, on_finish=steps.finished)

    client = api.Client()
    assert client.runs() == []

    report = pipeline.run(artifacts_dir="out").raise_for_status()

    row, target = report["load"].output
    assert (type(row), row.pid != os.getpid(), target) == (steps.Row, True, "db{x}")
    results = json.loads(Path("out", report.run_id, "run_results.json").read_text())
    assert (results["status"], results["caller_path"]) == ("success", __file__)
    assert piply.read("finished") == "etl"
    assert [run["status"] for run in client.runs()] == ["success", "failed"]
    client.close()
    assert "not applied" in piply("run", "etl", exit=1).stderr
    assert piply.json("get", "pipelines") == []
    assert pipeline.status()["extract"] == (False, [], "success")
    assert pipeline.run(select="load")["load"].output[0] == row
    assert pipeline.run(select="extract")["extract"].status == "up_to_date"
    assert pipeline.run(select="extract", force=True)["extract"].output != row


def test_a_run_changes_nothing_that_is_applied(piply):
    def declared(word):
        first = manifest("first", tasks={"say": shell(f"echo {word}")}, triggers_on_success="second")
        return first + manifest("second", tasks={"note": shell("echo x >> triggered")})

    piply.apply(declared("applied"))
    assert api.load("pipelines.yaml")["first"].run()["say"].output == "applied"
    assert piply.read("triggered") == "x\n"

    piply.write("pipelines.yaml", declared("edited"))
    assert api.load("pipelines.yaml")["first"].run()["say"].output == "edited"
    assert piply.read("triggered") == "x\n"
    with api.Client() as client:
        assert client.run("first")["say"].output == "applied"


SCRIPT = """
from piply import Pipeline, Task

class Answer(int): pass
def answer(): return Answer(42)

{guard}
    print(type(Pipeline("p", [Task("a", answer)]).run()["a"].output) is Answer)
"""


def test_a_script_needs_its_main_guard(python, script):
    assert python(SCRIPT.format(guard='if __name__ == "__main__":')) == "True\n"
    assert (
        "flow.py:8 runs the pipeline when the file" in script(SCRIPT.format(guard="if 1:")).communicate()[1]
    )


def test_only_what_can_be_imported_is_run(piply):
    def inner():
        pass

    namespace = {"__name__": "__main__"}
    exec("def in_cell(): pass", namespace)
    for function in (inner, namespace["in_cell"], json.JSONEncoder().encode):
        with pytest.raises(InputError, match="run the pipeline with `threads`"):
            Pipeline("p", [Task("a", function)]).run()
    assert not piply.state.exists()


def test_ctrl_c_cancels(piply, script):
    process = script(
        f"from piply import *\nPipeline('p', [Task('a', type='cli', command={gate('a')!r})]).run()"
    )
    pid = piply.reached("a")
    process.send_signal(signal.SIGINT)
    assert process.communicate()[1].endswith("KeyboardInterrupt\n")
    assert piply.json("runs")[0]["status"] == "cancelled"
    assert not is_alive(pid)


def test_ctrl_c_just_as_a_run_is_queued_cancels_it(piply, monkeypatch):
    def queue_and_interrupt(*arguments, queue=drafts.run):
        run_id = queue(*arguments)
        signal.raise_signal(signal.SIGINT)
        return run_id

    monkeypatch.setattr(drafts, "run", queue_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        Pipeline("p", [Task("a", type="cli", command="touch ran")]).run()
    assert (piply.json("runs")[0]["status"], (piply.root / "ran").exists()) == ("cancelled", False)
