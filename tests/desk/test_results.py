"""`run_results.json`."""

import json
from pathlib import Path

from jsonschema import Draft202012Validator

from piply.runner import results_schema
from tests.driver import REPOSITORY, manifest, shell

SCHEMA = REPOSITORY / "schemas" / results_schema.FILE_NAME
STEPS = """\
import functools
def plain(value=1): return value
class Tool:
    def __call__(self): return 1
@functools.lru_cache
def wrapped(): return 1
partial = functools.partial(plain, 2)
nameless = lambda: 1
tool = Tool()
def boom(key): raise ValueError(key)
"""


def results_of(piply, run):
    found = json.loads((piply.state / "runs" / run["id"] / "artifacts/run_results.json").read_text())
    Draft202012Validator(json.loads(SCHEMA.read_text())).validate(found)
    return found, {task["name"]: task for task in found["tasks"]}


def test_the_committed_schema_is_current():
    assert SCHEMA.read_text() == results_schema.generate(), "run: make schemas"


def test_results_describe_each_task(piply):
    piply.write("steps.py", STEPS)
    piply.write("secrets.env", "KEY=very-secret-value")
    tasks = {name: {"call": f"steps.py:{name}"} for name in ("partial", "wrapped", "nameless", "tool")} | {
        "boom": {"call": "steps.py:boom", "args": ["${secret:KEY}"], "retry": {"attempts": 1}},
        "silent": shell("exit 3"),
        "after": shell("true", "boom"),
        "dbt": shell("echo theirs > {artifacts_dir}/run_results.json"),
    }
    secrets = {"backend": "file", "path": "secrets.env"}
    piply.apply(manifest("w", "Workspace", secrets=secrets), manifest("p", tasks=tasks))
    run = piply.run("p", exit=1)

    results, tasks = results_of(piply, run)
    assert (results["run_id"], results["workflow_name"], results["status"]) == (run["id"], "p", "failed")
    assert (results["caller_path"], results["duration_s"]) == (
        str(piply.root / "pipelines.yaml"),
        run["duration_s"],
    )
    assert [(task["func_qualname"], task["func_source_line"]) for task in results["tasks"][:4]] == [
        ("plain", 2),
        ("wrapped", 5),
        ("<lambda>", 8),
        ("Tool.__call__", 4),
    ]
    boom = tasks["boom"]
    assert (boom["attempts"], boom["func_module"], boom["error"][:10]) == (2, "steps", "ValueError")
    assert boom["traceback"] == Path(boom["log_path"]).read_text()
    assert "very-secret-value" not in json.dumps(results)
    assert "3" in Path(tasks["silent"]["log_path"]).read_text()
    assert "boom did not succeed" in Path(tasks["after"]["log_path"]).read_text()
    assert tasks["after"]["depends_on"] == ["boom"]
    listed = {each["path"]: each["file"] for each in piply.json("artifacts", run["id"])}
    assert Path(listed["run_results.2.json"]).read_text() == "theirs\n"


def test_a_huge_run_and_one_that_never_started_have_results(piply):
    tasks = {"first": shell("false", entities=False), "each": shell("true", "first")}
    piply.apply(manifest("p", entities={"n": list(range(2100))}, tasks=tasks))
    queued = piply.json("run", "p", "--detach")
    piply("cancel", queued["id"])
    assert results_of(piply, queued)[0]["status"] == "cancelled"

    piply("run", "p", exit=1)
    _, tasks = results_of(piply, piply.json("runs")[0])
    assert len(tasks) == 2101
    assert len({task["log_path"] for task in tasks.values()}) == 2
