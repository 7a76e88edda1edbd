"""A task with products runs when anything that made them has changed, and only then."""

import os
import signal
import sqlite3
from contextlib import closing

import pytest

from piply.fresh import files
from tests.desk.conftest import function
from tests.driver import eventually, gate, manifest, shell

STEPS = """
import pathlib
from lib import rates

def clean():
    "Keeps the rows."
    rows = "".join(path.read_text() for path in sorted(pathlib.Path("raw").glob("*.csv")))
    pathlib.Path("clean.txt").write_text(rows * rates.FACTOR)
    return {"rows": set(rows), "large": b"x" * 3_000_000}

def use(context):
    return len(context["clean"]["large"]), sorted(context["clean"]["rows"])
"""


def test_only_what_is_stale_runs_and_stored_outputs_outlive_their_runs(piply, ran, stale):
    piply.write("steps.py", STEPS)
    piply.write("lib/rates.py", "FACTOR = 1\n")
    source = piply.write("raw/a.csv", "a")
    tasks = {
        "clean": function("clean", inputs=["raw/*.csv"], products=["clean.txt"]),
        "pack": shell("mkdir -p out; cp clean.txt out/", "clean", products=["out"]),
        "use": function("use", "clean"),
    }
    piply.apply(manifest("p", tasks=tasks))
    assert ran() == {"clean", "pack", "use"}

    piply("cleanup", "--keep-last", "0")
    piply.write("steps.py", STEPS.replace("Keeps the rows.", "Other.") + "# why\ndef unrelated(): pass\n")
    piply.write("lib/rates.py", "FACTOR   =   (1)  # each\n")
    source.touch()
    run = piply.run("p")
    assert [task["status"] for task in run["tasks"].values()] == ["up_to_date", "up_to_date", "success"]
    assert piply.output(run, "use") == [3_000_000, ["a"]]

    piply.write("lib/rates.py", "FACTOR = 2\n")
    assert stale() == {
        "clean": "the source lib/rates.py changed",
        "pack": "the dependency clean would run first",
        "use": "it has no products",
    }
    assert ran() == {"clean", "pack", "use"}
    assert piply.read("out/clean.txt") == "aa"

    (piply.root / "clean.txt").unlink()
    assert ran() == {"clean", "use"}  # it gave the same again
    assert ran("--force") == {"clean", "pack", "use"}

    piply.write("out/stray", "")
    assert stale()["pack"] == "out was changed after it was made"
    added = piply.write("raw/b.csv", "b")
    assert stale()["clean"] == "the input raw/b.csv is new"
    added.unlink()
    times = source.stat()
    source.write_text("z")
    os.utime(source, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert stale()["clean"] == "the input raw/a.csv changed"

    assert len(list(piply.state.glob("stamps/*.pickle"))) == 1
    (piply.root / "clean.txt").unlink()
    piply("cleanup", "--keep-last", "0")
    assert list(piply.state.rglob("*.pickle")) == []


def test_values_count_and_secrets_are_not_kept(piply, ran, stale):
    piply.write("steps.py", "def f(name, value=None): open(name, 'w')")
    piply.write("secrets.env", "KEY=first-secret-value")
    tasks = {
        "param": function("f", args=["param", "{size}"], products=["param"]),
        "secret": function("f", args=["secret", "${secret:KEY}"], products=["secret"]),
        "each_run": function("f", args=["each_run", "{run_id}"], products=["each_run"]),
        "variable": shell('. ./secrets.env; echo "$REGION" > variable', products=["variable"]),
        "plain": shell("true"),
        "after": function("f", "plain", args=["after"], products=["after"]),
        "typo": function("f", args=["typo"], inputs=["rwa/*"], products=["typo"]),
    }
    secrets = {"backend": "file", "path": "secrets.env"}
    piply.apply(manifest("w", "Workspace", secrets=secrets), manifest("p", tasks=tasks))
    always = {"each_run", "plain", "after", "typo"}
    assert ran("--param", "size=1") == tasks.keys()
    assert stale(params={"size": "1"}).keys() == always
    assert stale(params={"size": "2"}).keys() == always | {"param", "variable"}
    assert stale(params={"size": "1"}, tenant_id="acme").keys() == tasks.keys()

    piply.write("secrets.env", "KEY=other-secret-value")
    assert ran("--param", "size=1", env={"REGION": "eu"}) == always | {"secret", "variable"}
    kept = b"".join(path.read_bytes() for path in (piply.state / "stamps").iterdir())
    assert b"secret-value" not in kept
    assert "secret-value" not in piply("report", "p").stdout


def test_a_secret_cannot_name_a_file_that_piply_records(piply):
    piply.write("secrets.env", "KEY=canary-one\nUSER=load")
    piply.write("canary-one/job.sh", "touch script")
    piply.write("load.sh", "touch plain")
    piply.write(".env", "API_TOKEN=canary-two\nFOLDER=.")
    tasks = {
        "product": shell("touch {file}", products=["{file}"]),
        "dotenv": shell("touch ${API_TOKEN}", products=["${API_TOKEN}"]),
        "input": shell("touch out", inputs=["{file}"], products=["out"]),
        "artifact": shell("true", artifacts=["{file}"]),
        "plain": shell("sh load.sh ${secret:USER}", products=["${FOLDER}/plain"]),
        "script": shell("sh ${secret:KEY}/job.sh", products=["script"]),
    }
    piply.write("canary-one.csv", "")
    workspace = manifest("w", "Workspace", secrets={"backend": "file", "path": "secrets.env"})
    piply.apply(workspace, manifest("p", variables={"file": "${secret:KEY}.csv"}, tasks=tasks))
    said = piply("run", "p", exit=1).stderr
    assert said.count("cannot use the secret") == 4
    assert (piply.root / "plain").exists()
    assert [path.name for path in piply.state.rglob("*.csv")] == ["***.csv"]
    assert not any(b"canary" in path.read_bytes() for path in piply.state.rglob("*") if path.is_file())


def test_no_failure_or_stranger_leaves_a_product_that_looks_fresh(piply, ran, stale):
    command = f"[ -e idle ] || echo same > out; [ ! -e fail ] || exit 1; [ ! -e hold ] || {{ {gate('g')}; }}"
    piply.write("in", "1")
    piply.apply(manifest("p", tasks={"a": shell(command, inputs=["in"], products=["out"])}))

    def with_file(name, *arguments):
        marker = piply.write(name, "")
        run = piply.run("p", *arguments, exit=1)
        marker.unlink()
        return run["reason"]

    assert "did not make its product" in with_file("idle")
    assert ran() == {"a"}
    with_file("fail", "--force")
    assert stale() == {"a": "its last attempt did not succeed (failed)"}
    assert "left from before" in with_file("idle")
    assert [ran("--tenant", tenant) for tenant in ("x", "y", "x", "x")] == [{"a"}, {"a"}, {"a"}, set()]

    piply.write("hold", "")
    owner = piply.spawn("run", "p")
    piply.reached("g")
    piply.write("in", "2")
    piply.write("in", "1")  # and back, but the task may have read either
    piply.write("g.open", "")
    assert owner.wait() == 0
    assert stale() == {"a": "its source or its inputs changed while it ran"}

    for name in ("g.open", "g.pid"):
        (piply.root / name).unlink()
    owner = piply.spawn("run", "p")
    task = piply.reached("g")
    owner.kill()
    os.kill(task, signal.SIGKILL)
    assert stale() == {"a": "its last attempt did not end"}


def test_writers_that_overlap_both_stay_stale_and_an_adopted_task_is_stamped(piply, ran, stale):
    waiting = shell(f"echo same > out; [ -e quick ] || {{ {gate('g')}; }}", products=["out"])
    piply.apply(manifest("p", max_concurrent_runs=2, tasks={"a": waiting}))
    first = piply.spawn("run", "p")
    piply.reached("g")
    quick = piply.write("quick", "")
    assert ran() == {"a"}
    piply.write("g.open", "")
    assert first.wait() == 0
    assert "at the same time" in stale()["a"]

    for path in (quick, piply.root / "g.open", piply.root / "g.pid"):
        path.unlink()
    owner = piply.spawn("run", "p")
    piply.reached("g")
    owner.kill()
    owner.wait()
    controller = piply.start()
    piply.write("g.open", "")
    assert controller.finished(controller.get("/api/runs")[0]["id"])["status"] == "success"
    assert stale() == {}


def test_a_folder_may_stay_as_it_is_while_nothing_is_known_to_have_changed(piply, ran):
    piply.write("code/a.py", "")
    tasks = {
        "check": shell("true"),
        "sync": shell("[ -d out ] || mkdir out", "check", inputs=["code/*"], products=["out"]),
    }
    piply.apply(manifest("p", tasks=tasks))
    assert ran() == {"check", "sync"}
    piply.write("code/__pycache__/a.pyc", "")
    assert ran() == {"check", "sync"}
    assert "left from before" in piply.run("p", "--tenant", "other", exit=1)["reason"]


def test_a_large_input_is_hashed_once(piply, ran, stale, monkeypatch):
    big = piply.write("big", "a" * 100_000)
    piply.apply(manifest("p", tasks={"a": shell("touch out", inputs=["big"], products=["out"])}))
    ran()
    with monkeypatch.context() as patch:
        patch.setattr(files.hashlib, "file_digest", lambda *_: pytest.fail("it was read"))
        assert stale() == {}
    times = big.stat()
    big.write_text("b" * 100_000)
    os.utime(big, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert stale() == {"a": "the input big changed"}


def test_groups_and_serializers(piply, ran):
    steps = """
        import json, threading
        def dump(value, product): product.write_text(json.dumps(value))
        def read(product): return json.loads(product.read_text())
        def numbers(): return [1, 2]
        def large():
            print(file=open("large", "a"))
            return b"x" * 3_000_000
        def lock():
            open("lock", "w")
            return threading.Lock()
        def total(context): return sum(context["numbers"]) + len(context["large"])
        def hold(context): return context["lock"].acquire()
    """
    piply.write("steps.py", steps)
    piply.write("formats.py", "from steps import dump, read")
    stored = {"serializer": "formats.py:dump", "unserializer": "steps.py:read"}
    tasks = {
        "numbers": function("numbers", products=["numbers.json"], group="g", **stored),
        "large": function("large", products=["large"], group="g"),
        "total": function("total", "numbers", "large", group="g"),
        "lock": function("lock", products=["lock"], group="h"),
        "hold": function("hold", "lock", group="h"),
    }
    piply.apply(manifest("p", tasks=tasks))
    assert ran() == tasks.keys()

    run = piply.run("p")
    assert {name for name, task in run["tasks"].items() if task["status"] == "up_to_date"} == {
        "numbers",
        "large",
    }
    assert (piply.output(run, "total"), piply.output(run, "hold")) == (3_000_003, True)
    assert piply.read("large") == "\n"

    piply.write("formats.py", "def dump(value, product): product.write_text('[5]')")
    assert ran() == tasks.keys() - {"large"}
    assert piply.output(piply.run("p"), "total") == 3_000_005


def test_a_sensor_or_a_parent_run_reruns_what_files_cannot_vouch_for(piply):
    def pipeline(name, **keys):
        tasks = {
            "blind": shell(f"touch {name}.blind", products=[f"{name}.blind"]),
            "declared": shell(f"touch {name}.declared", inputs=["settings"], products=[f"{name}.declared"]),
        }
        return manifest(name, tasks=tasks, **keys)

    piply.write("settings", "")
    sensor = {
        "type": "sql_sensor",
        "database": "d.db",
        "table": "t",
        "interval": "30ms",
        "ignore_existing": False,
    }
    piply.apply(pipeline("p", sensors={"s": sensor}, triggers_on_success="child"), pipeline("child"))
    with closing(sqlite3.connect(piply.root / "d.db", isolation_level=None, timeout=60)) as database:
        database.execute("CREATE TABLE t (x)")
        controller = piply.start()
        for count in (2, 4):
            database.execute("INSERT INTO t VALUES (1)")
            eventually(lambda count=count: len(controller.get("/api/runs")) == count)
            runs = [controller.finished(run["id"]) for run in controller.get("/api/runs")[:2]]
    child, parent = ({task["id"]: task["status"] for task in run["tasks"]} for run in runs)
    assert parent == {"blind": "success", "declared": "success"}
    assert child == {"blind": "success", "declared": "up_to_date"}
