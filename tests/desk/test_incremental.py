"""A task with products runs when anything that made them has changed, and only then."""

import os
import signal
import sqlite3
import venv
from contextlib import closing

import pytest

from piply import load
from piply.errors import InputError
from piply.fresh import files
from piply.operations import plans
from piply.operations.project import Project
from piply.store.folder import StateFolder
from tests.driver import gate, manifest, own_imports, shell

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


def function(name, *depends_on, path="steps.py", **keys):
    return {"path": path, "function": name, "depends_on": list(depends_on), **keys}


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


def test_code_is_followed_wherever_it_leads(piply, ran, stale):
    sources = {
        "lazy/helper.py": "X = 1",
        "pkg/sibling.py": "X = 1",
        "bin/inner.sh": "true",
        "shared/far.py": "X = 1",
        "tool/__main__.py": "X = 1",
        "argument/query.sql": "SELECT 1",
        "huge/dump.sql": "SELECT 1;" * 200_000,
        "sourced/settings": "X=1",
        "editable/ours.py": "X = 1",
    }
    for name, text in sources.items():
        piply.write(name, text)
    piply.write("lazy/main.py", "def f(query=None, out='lazy.out'):\n    import helper\n    open(out, 'w')")
    piply.write("pkg/__init__.py", "from .main import f")
    piply.write(
        "pkg/main.py", "from . import sibling\ndef f(context): open('pkg.out', 'w'), context['params']"
    )
    piply.write("bin/outer.sh", 'sh "$(dirname "$0")/inner.sh"; touch bin.out')
    piply.write(
        "jobs/near.py", "import sys\nsys.path.append('../shared')\nimport far\nopen('../shared.out', 'w')"
    )
    piply.write(
        "dynamic.py", "import importlib\nimportlib.import_module('o' + 's')\nopen('dynamic.out', 'w')"
    )
    venv.create(piply.root / "env")
    (next(piply.root.glob("env/lib/*/site-packages")) / "ours.pth").write_text(f"{piply.root}/editable\n")
    piply.write("installed.py", "import ours\nopen('editable.out', 'w')")
    tasks = {
        "argument": function("f", path="lazy/main.py", args=["argument/query.sql", "argument.out"]),
        "huge": shell("wc huge/dump.sql > huge.out"),
        "sourced": shell(". sourced/settings; touch sourced.out"),
        "editable": {"path": "installed.py", "python": "env/bin/python"},
        "lazy": function("f", path="lazy/main.py"),
        "pkg": {"module": "pkg.main", "function": "f"},
        "bin": shell("sh bin/outer.sh"),
        "shared": {"path": "jobs/near.py"},
        "tool": shell("python -m tool; touch tool.out"),
        "dynamic": {"path": "dynamic.py"},
    }
    tasks = {name: task | {"products": [f"{name}.out"]} for name, task in tasks.items()}
    piply.apply(manifest("p", tasks=tasks))
    assert ran() == tasks.keys()
    piply.write("bin/inner.sh", "# it's idle\n\n  true  # isn't it\n")
    assert stale() == {"dynamic": "it imports a module whose name it computes"}
    assert stale(params={"x": "1"}).keys() == tasks.keys() - {"lazy", "argument"}  # the others can read it

    for name, text in sources.items():
        piply.write(name, f"{text}; X=2")
        assert f"the source {name} changed" in stale()[name.partition("/")[0]]


def test_each_way_of_naming_code_is_followed(piply, ran, stale):
    ways = [
        "from sys import path; path.append('lib'); import part",
        "import sys as system; system.path.append(os.path.join('.', 'lib')); import part",
        "import site; site.addsitedir('lib'); import part",
        "importlib.import_module('.part', package='lib')",
        "importlib.import_module(name='lib.part')",
        "__import__('lib', fromlist=['part'])",
        "pathlib.Path(__file__).parent / 'lib' / 'part.py'",
        "pathlib.Path('lib') / 'part.py'",
        "os.path.join(os.getcwd(), 'lib', 'part.py')",
        "command = ['python', '-m', 'lib.part']",
        "command = 'python -m lib.part'",
        "command = 'for each in lib/*.py; do python $each; done'",
    ]
    piply.write("lib/part.py", "X = 1")
    for number, way in enumerate(ways):
        piply.write(f"w{number}.py", f"import importlib, os, pathlib\n{way}\ndef f(name): open(name, 'w')")
    names = [f"w{number}" for number in range(len(ways))]
    tasks = {name: function("f", path=f"{name}.py", args=[name], products=[name]) for name in names}
    piply.apply(manifest("p", tasks=tasks))
    ran()
    assert stale() == {}
    piply.write("lib/new.py", "")
    assert stale() == {names[-1]: "the source lib/new.py is new"}
    piply.write("lib/part.py", "X = 2")
    assert stale().keys() == tasks.keys()


def test_what_only_looks_like_a_comment_or_a_placeholder_counts(piply, ran, stale):
    def change(word):
        piply.write("quoted.sh", f"echo 'a\n# {word}\n' > quoted")
        piply.write("here.sh", f"cat > here <<END\n# {word}\nEND")
        piply.write("inline.sh", f"echo ' # {word}' > inline # why")
        piply.write("escaped.sh", f"echo > escaped \\ #{word}")
        scripts = "quoted", "here", "inline", "escaped"
        tasks = {name: shell(f"sh {name}.sh", products=[name]) for name in scripts}
        tasks["dump"] = shell(f"echo {word} > dump.sql", products=["dump.sql"])
        tasks["awk"] = shell("echo | {tool} > awk", products=["awk"])
        piply.apply(manifest("p", variables={"tool": f"awk -v a={word} '{{print}}'"}, tasks=tasks))
        return tasks.keys()

    assert change("one") == ran()
    assert stale() == {}
    assert change("two") == ran()
    assert stale() == {}


def test_a_script_does_not_run_the_bytecode_of_an_edit_in_the_same_second(piply, ran):
    piply.env["PYTHONDONTWRITEBYTECODE"] = ""
    piply.write("main.py", "import value\nopen('out', 'w').write(value.X)")
    piply.apply(manifest("p", tasks={"a": {"path": "main.py", "products": ["out"]}}))
    for letter in "ab":
        os.utime(piply.write("value.py", f"X = '{letter}'"), (1e9, 1e9))
        assert (ran(), piply.read("out")) == ({"a"}, letter)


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


def test_tables(piply, ran, stale):
    query = "DROP TABLE IF EXISTS t; CREATE TABLE t AS SELECT {tenant} AS who"
    make = {"type": "sql", "connection": "sqlite:///data.db", "query": query, "products": [{"table": "t"}]}
    piply.apply(
        manifest("p", tasks={"make": make, "dump": shell("touch {tenant}", "make", products=["{tenant}"])})
    )
    assert [ran("--tenant", "a"), ran("--tenant", "a")] == [{"make", "dump"}, set()]
    assert ran("--tenant", "b") == {"make", "dump"}
    assert stale(tenant_id="a").keys() == {"make", "dump"}
    with pytest.raises(InputError, match="has rewritten its product"):
        stale(tenant_id="a", select=["dump"])
    blocked = piply.root / "b"
    blocked.unlink()
    blocked.symlink_to("nowhere/b")
    piply.run("p", "--tenant", "b", "--force", exit=1)
    assert "a table is no longer as make made it" in stale(tenant_id="b", select=["dump"])["dump"]
    blocked.unlink()

    def after(statement):
        with closing(sqlite3.connect(piply.root / "data.db", isolation_level=None)) as database:
            database.execute(statement)
        return stale(tenant_id="b").get("make")

    assert after("CREATE TABLE other AS SELECT zeroblob(2000000)") is None
    assert ran("--tenant", "b") == {"dump"}  # a large file's rows are remembered from now on
    assert after("UPDATE t SET who = CAST(x'ff' AS TEXT)") == "the table t was changed after it was made"
    assert after("UPDATE t SET who = 'b'") is None
    assert "does not exist" in after("DROP TABLE t")

    homeless = manifest("p", tasks={"a": shell("true", products=[{"table": "t"}])})
    assert "needs a `connection`" in piply("validate", "-f", "-", input=homeless, exit=1).stderr


def test_a_postgresql_table_that_is_changed_in_place_is_stale(piply, ran, stale, postgres):
    query = (
        "DROP TABLE IF EXISTS made; CREATE TABLE made AS SELECT generate_series(1, 3) piply, '1'::json doc"
    )
    make = {"type": "sql", "connection": postgres.url, "query": query, "products": [{"table": "public.made"}]}
    piply.apply(manifest("p", tasks={"make": make}))
    assert ran() == {"make"}
    postgres.query("UPDATE made SET piply = 4 - piply")
    assert stale() == {}
    postgres.query("UPDATE made SET doc = '2' WHERE piply = 2")
    assert stale() == {"make": "the table public.made was changed after it was made"}


def test_only_the_keys_of_its_context_that_a_function_reads_count(piply, ran, clock):
    bodies = {
        "output": 'context["first"], context.get("tenant_id")',
        "date": 'context.get("ds")',
        "variable": 'context["folder"]',
        "whole": "dict(context)",
        "computed": 'context["d" + "s"]',
        "reflected": "locals()",
    }
    source = [f"def {name}(context): open('{name}', 'w'), {body}" for name, body in bodies.items()]
    piply.write("steps.py", "\n".join(source))
    tasks = {name: function(name, "first", products=[name]) for name in bodies}
    tasks["first"] = function("open", path="first.py", args=["first"], products=["first"])
    piply.write("first.py", "import pathlib\ndef open(name): pathlib.Path(name).touch()")
    piply.apply(manifest("p", variables={"folder": "at/{ds}"}, tasks=tasks))
    assert ran() == tasks.keys()

    clock.now += 86_400
    with closing(Project(StateFolder(piply.state), clock=clock)) as project:
        tomorrow = plans.plan(project, "p")["tasks"]
    assert {task["id"] for task in tomorrow if task["action"] == "up_to_date"} == {"first", "output"}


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


@pytest.mark.parametrize("threads", [None, 2])
def test_an_ephemeral_function_counts_as_the_code_of_its_task(piply, monkeypatch, threads):
    steps = """
        import pathlib
        def extract(): pathlib.Path("raw").write_text("r")
        def connect(): return pathlib.Path("settings").read_text()
        def clean(context): return context["connect"] + pathlib.Path("raw").read_text() + "1"
        def load(context): pathlib.Path("out").write_text(context["clean"])
        def pack(): pathlib.Path("packed").write_text(pathlib.Path("out").read_text())
    """
    tasks = {
        "extract": function("extract", products=["raw"]),
        "connect": function("connect", ephemeral=True, inputs=["settings"]),
        "clean": function("clean", "extract", "connect", ephemeral=True),
        "load": function("load", "clean", products=["out"]),
        "pack": function("pack", "load", products=["packed"]),
    }
    piply.write("p.yaml", manifest("p", tasks=tasks))
    monkeypatch.chdir(piply.root)

    def made(**options):
        with own_imports(piply.root):
            pipeline = load("p.yaml")["p"]
            planned = {step.name for step in pipeline.plan(threads, **options) if step.action == "run"}
            report = pipeline.run(threads, **options).raise_for_status()
        assert planned == {name for name, task in report.items() if task.status == "success"}
        return planned - {"connect", "clean"}, piply.read("packed")

    piply.write("steps.py", steps)
    piply.write("settings", "a")
    assert made() == ({"extract", "load", "pack"}, "ar1")
    assert made() == made(select="load") == made(select="pack") == (set(), "ar1")
    piply.write("settings", "b")
    assert made() == ({"load", "pack"}, "br1")
    piply.write("steps.py", steps := steps.replace('"1"', '"22"'))
    assert made() == ({"load", "pack"}, "br22")
    piply.write("steps.py", steps.replace('"r"', '"new"'))
    assert made() == ({"extract", "load", "pack"}, "bnew22")
