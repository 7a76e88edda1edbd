"""Tasks do on workers what they do on the controller's machine. No folder is shared."""

import hashlib
import json

import pytest

from tests.driver import by_task, eventually, gate, is_alive, manifest, shell
from tests.servers import LOOPBACK
from tests.workers.cluster import PASSWORD, Cluster, Worker

SECRET = "only-the-worker-knows"
KEPT = manifest("kept", tasks={"t": shell("true")})
STEPS = """
import os

class Blob:
    def __init__(self, size):
        self.data = b"x" * size

def make(size, context):
    return Blob(size)

def measure(context):
    return {name: len(value.data) for name, value in context.items() if isinstance(value, Blob)}

def odd():
    return {"": ["bytes", "x"], "__type__": "datetime", "text": "\\udcff"}

def unpicklable():
    return lambda: os.getpid()

def build(product):
    with open(product, "a") as file:
        file.write("built ")
    return Blob(2_000_000)

def tell(report):
    print(os.path.basename(os.getcwd()), [task["status"] for task in report["tasks"]])

def crash():
    raise ValueError("on purpose")

def use(context):
    return context["first"]() == os.getpid()
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.worker("one")
        cluster.worker("two")
        cluster.worker("apart", queue="solo", slots=1)
        cluster.write("steps.py", STEPS)
        for worker in cluster.workers:
            worker.write(".env", f"VAULT_KEY={SECRET}\n")
        cluster.controller = cluster.piply.start()
        cluster.ready(cluster.controller)
        yield cluster


@pytest.fixture(autouse=True)
def _slots_freed(cluster):
    """Or a test that fails would leave the next ones waiting."""
    yield
    for ran in cluster.controller.get("/api/runs", status="running"):
        cluster.controller.post(f"/api/runs/{ran['id']}/cancel")


def begin(cluster, name, *others, **spec):
    cluster.piply.apply(manifest(name, **spec), KEPT, *others)
    return cluster.controller.post(f"/api/pipelines/{name}/run")["id"]


def run(cluster, name, *others, **spec):
    return by_task(cluster.controller.finished(begin(cluster, name, *others, **spec)))


def call(function, *depends_on, **keys):
    return {"call": f"steps.py:{function}", "depends_on": list(depends_on), **keys}


def output(cluster, ran, task_id):
    return cluster.controller.get(f"/api/runs/{ran['id']}/tasks/{task_id}/output")["value"]


def log(cluster, run_id, position=0):
    path = cluster.piply.state / "runs" / run_id / f"{position}.1.log"
    return path.read_bytes() if path.exists() else b""


def test_outputs_of_any_size_go_both_ways(cluster):
    sizes = {"small": 10, "large": 9_000_000}
    tasks = {
        f"{where}_{name}": call("make", args=[size], **keys)
        for where, keys in (("here", {}), ("there", {"queue": "q"}))
        for name, size in sizes.items()
    }
    made = list(tasks)
    tasks["here"], tasks["apart"] = call("measure", *made), call("measure", *made, queue="solo")
    tasks["odd"] = call("odd", queue="q")
    ran = run(cluster, "outputs", tasks=tasks)
    assert ran["status"] == "success", ran["reason"]
    expected = {name: sizes[name.partition("_")[2]] for name in made}
    assert output(cluster, ran, "here") == output(cluster, ran, "apart") == expected


def test_every_kind_of_task_runs_there(cluster, http, smtp, sshd):
    cluster.write("script.py", "import os; print(os.path.basename(os.getcwd()))")
    login = ("host", "port", "user", "key_file", "ssh_binary")
    letter = {"from": "a@example.com", "to": "b@example.com", "subject": "Hello", "body": "there"}
    tasks = {
        "script": {"path": "script.py"},
        "api": {"type": "api", "url": http.url},
        "sql": {"type": "sql", "connection": "sqlite://", "query": "SELECT 7 AS n"},
        "ssh": {"type": "ssh", "command": "echo far", **{key: getattr(sshd, key) for key in login}},
        "mail": {"type": "email", "smtp_host": LOOPBACK, "smtp_port": smtp.plain, **letter},
        "echo": shell("echo {outputs.script}", "script"),
        "skipped": shell("false", run_if="1 == 2"),
    }
    ran = run(cluster, "kinds", queue="solo", tasks=tasks)
    assert ran["status"] == "success", ran["reason"]
    assert (output(cluster, ran, "echo"), output(cluster, ran, "sql")) == ("apart", [{"n": 7}])
    assert (len(http.requests), len(smtp.messages), output(cluster, ran, "ssh")) == (1, 1, "far")
    assert ran["tasks"]["skipped"]["status"] == "skipped"


def test_a_group_stays_in_one_process(cluster):
    tasks = {f"filler{n}": shell("sleep 0.1") for n in range(3)}
    tasks |= {"first": call("unpicklable", group="g"), "second": call("use", "first", group="g")}
    ran = run(cluster, "group", queue="q", tasks=tasks)
    assert output(cluster, ran, "second") is True


def test_secrets_stay_on_the_worker(cluster):
    workspace = manifest("w", "Workspace", secrets=[{"backend": "env", "prefix": "VAULT_"}])
    task = shell('echo "$KEY"; echo "[$PIPLY_BROKER]"; test ${#KEY} -gt 9', env={"KEY": "${secret:KEY}"})
    ran = run(cluster, "secret", workspace, queue="q", tasks={"t": task})
    assert (ran["status"], log(cluster, ran["id"])) == ("success", b"***\n[]\n")
    history = cluster.redis.history()
    assert ran["id"].encode() in history
    assert SECRET.encode() not in history
    assert PASSWORD.encode() not in history


def test_artifacts_come_back_and_go_on(cluster):
    write = "mkdir -p out; seq 400000 > 'out/a b.txt'; : > out/empty; echo 7 > {artifacts_dir}/n"
    tasks = {
        "make": shell(f"{write}; ln -s $PWD/.env {{artifacts_dir}}/link", artifacts=["out"], queue="q"),
        "add": shell("cd {artifacts_dir}; echo 8 >> n; echo 'cat $1' > show; chmod +x show", "make"),
        "read": shell("cd {artifacts_dir}; ./show n", "add", queue="solo"),
    }
    ran = run(cluster, "files", tasks=tasks)
    assert output(cluster, ran, "read") == "7\n8"
    kept = cluster.piply.state / "runs" / ran["id"] / "artifacts"
    assert (kept / "make/out/a b.txt").read_text().split() == [str(n + 1) for n in range(400000)]
    assert (kept / "make/out/empty").read_text() == ""
    assert not (kept / "link").exists()


def test_each_kind_of_change_to_the_artifacts_is_noticed(cluster):
    steps = [
        ("solo", "mkdir -p a/b; echo 1 > a/b/n"),
        (None, "echo 2 >> a/b/n; mv a c; touch passing"),
        ("solo", "echo 3 >> c/b/n; mv c d"),
        ("solo", "echo 4 >> d/b/n"),
        (None, "echo 5 >> d/b/n; rm passing"),
        ("q", 'n=$(cat d/b/n); rm -r "$PWD"; mkdir "$PWD"; echo "$n" > "$PWD/all"'),
        (None, "cat all"),
    ]
    tasks = {
        f"t{n}": shell(f"cd {{artifacts_dir}}; {command}", *[f"t{n - 1}"][:n])
        | ({"queue": queue} if queue else {})
        for n, (queue, command) in enumerate(steps)
    }
    assert output(cluster, run(cluster, "changes", tasks=tasks), "t6").split() == list("12345")


def test_products_hooks_and_borrowed_outputs_work_there(cluster):
    tasks = {"build": call("build", args=["made.txt"], products=["made.txt"])}
    tasks["measure"] = call("measure", "build")
    first = run(cluster, "fresh", queue="solo", tasks=tasks, on_finish="steps.tell")
    again, part = cluster.piply.run("fresh"), cluster.piply.run("fresh", "--select", "measure")
    assert [ran["tasks"]["build"]["status"] for ran in (first, again)] == ["success", "up_to_date"]
    assert [output(cluster, ran, "measure") for ran in (first, again, part)] == [{"build": 2_000_000}] * 3
    assert "apart ['up_to_date', 'success']" in cluster.piply("logs", again["id"]).stdout
    cluster.piply.run("fresh", "--force")
    assert cluster.workers[2].read("made.txt") == "built built "


def test_a_failure_saved_there_opens_here(cluster):
    cluster.piply.apply(manifest("crash", queue="q", tasks={"t": call("crash")}), KEPT)
    ran = cluster.piply.run("crash", "--debug", "later", exit=1)
    assert "crash()" in cluster.piply("debug", ran["id"], "t", input="where\nquit\n").stdout


def test_a_log_larger_than_the_streams_cap_arrives_whole(cluster):
    ran = run(cluster, "flood", queue="q", tasks={"t": shell("yes 123456789 | head -c 80000000 >&2")})
    assert hashlib.md5(log(cluster, ran["id"])).digest() == hashlib.md5(b"123456789\n" * 8_000_000).digest()
    assert eventually(lambda: cluster.redis.ask("xlen", f"piply:default:run:{ran['id']}") == "0\n")


def test_logs_are_live_and_cancel_ends_the_whole_tree(cluster):
    command = f"echo under way; sleep 600 & echo $! > child; {gate('live')}"
    run_id = begin(cluster, "live", queue="q", tasks={"t": shell(command)})
    worker, pid = cluster.holder("live")
    eventually(lambda: log(cluster, run_id) == b"under way\n")
    cluster.controller.post(f"/api/runs/{run_id}/cancel")
    assert cluster.controller.finished(run_id)["status"] == "cancelled"
    assert not is_alive(pid)
    assert not is_alive(int(worker.read("child")))


def test_failures_name_their_cause(cluster):
    cluster.piply.write("only_here.py", "")
    tasks = {
        "slow": shell("sleep 600", timeout=0.2),
        "missing": {"path": "only_here.py"},
        "flaky": shell("test -e tried || { touch tried; exit 3; }", retry={"attempts": 1}),
        "folder": shell("mkdir {artifacts_dir}/d; touch {artifacts_dir}/d/f"),
        "file": shell("rm -r {artifacts_dir}/d; touch {artifacts_dir}/d", "folder"),
    }
    tasks = run(cluster, "failures", queue="solo", tasks=tasks)["tasks"]
    assert "d would replace a folder with a file" in tasks["file"]["reason"]
    assert "timed out" in tasks["slow"]["reason"]
    missing = cluster.workers[2].root / "only_here.py"
    assert tasks["missing"]["reason"] == f"on the worker apart: {missing} does not exist on this machine."
    assert (tasks["flaky"]["status"], tasks["flaky"]["attempt"]) == ("success", 2)


def test_priority_order_is_exact(cluster):
    priorities = [(n * 37) % 101 for n in range(30)]
    tasks = {f"t{n}": shell(f"echo {n} >> order", priority=n) for n in priorities}
    run(cluster, "order", queue="solo", max_parallel_tasks=30, tasks=tasks)
    assert list(map(int, cluster.workers[2].read("order").split())) == sorted(priorities, reverse=True)


def test_slots_and_pools_hold_and_waiting_is_explained(cluster):
    workspace = manifest("w", "Workspace", max_parallel_tasks=1, pools={"db": 1})
    tasks = {f"t{n}": shell(gate(f"slot{n}"), queue="q", pool="db") for n in range(2)}
    tasks |= {f"t{n}": shell(gate(f"slot{n}"), queue="q") for n in range(2, 6)}
    tasks["lost"] = shell("true", queue="nobody")
    run_id = begin(cluster, "slots", workspace, max_parallel_tasks=9, tasks=tasks)
    assert sorted(cluster.holder(f"slot{n}")[0].name for n in (0, 2, 3, 4)) == ["one", "one", "two", "two"]
    shown = by_task(cluster.controller.get(f"/api/runs/{run_id}"))["tasks"]
    assert shown["t1"]["reason"] == "waiting for a slot in the pool 'db'"
    assert shown["t5"]["reason"] == "waiting for a slot in the queue 'q'"
    assert shown["lost"]["reason"].startswith("waiting for a worker of the queue 'nobody'")

    status = cluster.piply("status").stdout
    assert "q: 4/4 running, 2 waiting, on one, two" in status
    assert "nobody: 0/0 running, 1 waiting, NO WORKERS" in status
    listed = cluster.piply.json("get", "workers")
    assert [(each["name"], each["running"]) for each in listed] == [("apart", 0), ("one", 2), ("two", 2)]
    metrics = cluster.controller.http.get("/metrics").text
    assert 'piply_workers{queue="q",state="ready"} 2.0' in metrics
    assert 'piply_worker_tasks_waiting{queue="nobody"} 1.0' in metrics
    assert "nobody" in cluster.controller.http.get("/").text
    cluster.controller.post(f"/api/runs/{run_id}/cancel")
    assert cluster.controller.finished(run_id)["status"] == "cancelled"


def test_a_report_cannot_write_outside_its_run(cluster):
    run_id = begin(cluster, "paths", queue="q", tasks={"t": shell(gate("paths"))})
    worker, _ = cluster.holder("paths")
    project = cluster.piply.project()
    token = project.db.value("SELECT place FROM task_runs WHERE status = 'running'").split()[-1]
    paths = [
        f"runs/{run_id}/artifacts/../../../../out.log",
        f"{cluster.folder}/out.log",
        "runs/other/out.log",
    ]
    reports = [json.dumps({"": ["Piece", [token, path, 0]]}) for path in paths]
    end = [token, {"": ["Exit", ["key", "success"]]}, {path: [1, 0] for path in paths}, 0]
    for report in ("not JSON", *reports, json.dumps({"": ["End", end]})):
        cluster.redis.ask("xadd", f"piply:default:run:{run_id}", "*", "report", report, "data", "x")
    assert "is not a file of this run" in cluster.controller.finished(run_id)["reason"]
    assert not list(cluster.folder.rglob("out.log"))
    worker.write("paths.open", "")


def test_another_project_is_kept_off_these_workers(cluster):
    other = cluster.project("other")
    other.apply(manifest("p", queue="q", tasks={"t": shell("touch ran")}))
    waiting = other.spawn("run", "p")
    assert f"serves the project at {cluster.piply.json('get', 'workers')[0]['host']}" in next(
        line for line in waiting.stderr if "waiting" in line
    )
    waiting.terminate()
    assert waiting.wait() == 1

    other.env["PIPLY_BROKER"] += "?project=other"
    own = cluster.enter_context(Worker(cluster.folder / "own"))
    own.serve(other.env["PIPLY_BROKER"])
    assert other.run("p")["status"] == "success"
    assert [path.parent.name for path in cluster.folder.glob("*/ran")] == ["own"]
    assert [each["name"] for each in other.json("get", "workers")] == ["own"]
