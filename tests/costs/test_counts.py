"""What keeps piply fast, guarded by counting: modules, commits, SQLite's steps, descriptors and processes."""

import gc
import re
from importlib import import_module
from inspect import signature

import psutil
import pytest

from piply.api import metrics
from piply.operations import launch, runs
from piply.operations.following import Family, StandIn
from piply.operations.routes import ROUTES
from tests.benchmarks import history, work
from tests.driver import Piply, eventually, manifest, shell

HEAVY = {
    *("asyncio", "celery", "croniter", "dataclasses", "dotenv", "fastapi", "httpx", "jinja2", "logging"),
    *("pydantic", "pydantic_core", "rich", "sqlalchemy", "subprocess", "watchdog", "yaml"),
}


def test_everyday_commands_import_no_heavy_library(piply):
    work.write_yaml(piply.root / "piply.yaml", {"version": "1", "pipelines": {"p": work.chain(2)}})
    run_id = piply.run("p")["id"]
    budgets = {"--help": 5, "list": 45, "get pipelines": 45, "runs": 70, f"logs {run_id}": 75, "run p": 125}
    for command, budget in budgets.items():
        report = piply(*command.split(), env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
        modules = set(re.findall(r"^import time:.*\| +([\w.]+)$", report, re.MULTILINE))
        assert not modules & HEAVY, command
        assert 0 < sum(name.startswith("piply") for name in modules) <= budget, command


@pytest.fixture
def project(piply):
    """Its pipeline `long` has 50 tasks more than `short`."""
    piply.apply(manifest("short", **work.chain(10)), manifest("long", **work.chain(60)))
    return piply.project()


def _run_here(project, name):
    family = Family([launch.run(project, name)["id"]], lambda *place: runs.progress(project, *place))
    *_, last = StandIn(project).follow(family)
    assert last["run"]["status"] == "success"


def test_a_task_leaves_nothing_for_the_collector(project):
    def garbage(name):
        gc.collect()
        gc.disable()
        try:
            _run_here(project, name)
            return gc.collect()
        finally:
            gc.enable()

    garbage("short")  # imports make some
    assert garbage("long") - garbage("short") < 50


def test_a_task_costs_one_commit(project):
    def commits(name):
        written = []
        project.db.connection.set_trace_callback(
            lambda sql: sql == "COMMIT" and written.append(project.db.connection.total_changes)
        )
        _run_here(project, name)
        return len(set(written))  # a commit that changed nothing does not touch the disk

    assert commits("long") - commits("short") == 50


def _steps_by_route(piply, run_count):
    piply.apply(*(manifest(name, **spec, schedule="0 0 29 2 *") for name, spec in work.many(4).items()))
    history.generate(piply.root, run_count)
    names = {"pipeline_id": "p0", "run_id": piply.run("p0")["id"], "task_id": "t0", "number": 1}
    names |= {"kind": "pipeline", "name": "p0", "text": "p0"}
    project, steps = piply.project(), {}

    def count(read, **arguments):
        counted = []
        project.db.connection.set_progress_handler(lambda: counted.append(1), 10)
        read(project, **arguments)
        return len(counted)

    for route in ROUTES:
        if route.method == "GET":
            module, function = route.operation.split(".")
            operation = getattr(import_module(f"piply.operations.{module}"), function)
            _, *wanted = signature(operation).parameters.values()
            required = [each.name for each in wanted if each.default is each.empty]
            steps[route.path] = count(operation, **{name: names[name] for name in required})
    return steps | {"/metrics": count(metrics.exposition, loops=[])}


def test_reading_does_not_grow_with_the_history(piply, tmp_path):
    small = _steps_by_route(piply, 1000)
    with Piply(tmp_path / "old") as old:
        large = _steps_by_route(old, 5000)
    assert {
        path: (small[path], steps) for path, steps in large.items() if steps > 1.5 * small[path] + 20
    } == {}


@pytest.mark.parametrize("task", [shell("echo done"), {"call": "os:getpid"}], ids=["command", "function"])
def test_finished_tasks_leave_no_descriptor_thread_or_process(piply, task):
    piply.apply(manifest("p", **work.fan(50, task)))
    controller = piply.start()

    def held():
        own = psutil.Process(controller.process.pid)
        others = [each for each in psutil.process_iter(["cwd"]) if each.info["cwd"] == str(piply.state)]
        helpers = [child for each in others for child in each.children(recursive=True)]
        return sum(1 + each.num_fds() for each in {*others, *helpers}), len(own.open_files())

    def run(times):
        for _ in range(times):
            piply("run", "p")

    run(1)
    before = held()
    run(3)
    assert before[0]
    eventually(lambda: all(now <= then for now, then in zip(held(), before, strict=True)), timeout=20)
