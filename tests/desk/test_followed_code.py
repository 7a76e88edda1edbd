"""Which code counts as a task's source."""

import os
import venv
from contextlib import closing

import pytest

from piply import load
from piply.operations import plans
from piply.operations.project import Project
from piply.store.folder import StateFolder
from tests.desk.conftest import function
from tests.driver import manifest, own_imports, shell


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
