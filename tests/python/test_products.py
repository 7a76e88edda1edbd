import json
import textwrap
import threading
from pathlib import Path

import pytest

from piply import InputError, Pipeline, Task


def statuses(report):
    return " ".join(task.status for task in report.values())


def cell(text, namespace):
    """Run text as a notebook does: it has no file."""
    exec(compile(textwrap.dedent(text), "<cell>", "exec"), namespace)


def test_products_are_made_only_when_stale(here):
    calls = []
    Path("in.txt").write_text("a")

    def extract():
        calls.append("extract")
        Path("raw.txt").write_text(Path("in.txt").read_text())
        return {1, 2}, "x" * 100_000

    def load(context):
        calls.append("load")
        Path("done.txt").write_text(str(context["extract"][0]))

    def pipeline():
        first = Task("extract", extract, products="raw.txt", inputs="in.*")
        return Pipeline("p", [first, first >> Task("load", load, products=[Path("done.txt")])])

    assert pipeline().status()["extract"].reasons == ["raw.txt does not exist"]
    assert not (here / ".piply").exists()
    assert statuses(pipeline().run(threads=2)) == "success success"
    report = pipeline().run(threads=2)
    assert (statuses(report), report["extract"].output[0]) == ("up_to_date up_to_date", {1, 2})
    assert [step.action for step in pipeline().plan()] == ["up_to_date"] * 2

    assert statuses(pipeline().run(threads=2, select="load")) == "up_to_date"
    Path("done.txt").unlink()
    assert statuses(pipeline().run(threads=2, select="load")) == "success"
    assert Path("done.txt").read_text() == "{1, 2}"
    with pytest.raises(InputError, match="needs the output of extract"):
        pipeline().run(threads=2, select="load", tenant="other")
    assert statuses(pipeline().run(threads=2, params={"unread": 1})) == "up_to_date up_to_date"

    Path("done.txt").unlink()
    assert statuses(pipeline().run(threads=2)) == "up_to_date success"
    Path("in.txt").write_text("b")
    assert pipeline().status()["extract"].reasons == ["the input in.txt changed"]
    assert statuses(pipeline().run(threads=2)) == "success success"
    assert statuses(pipeline().run(threads=2, force=True)) == "success success"
    assert calls.count("extract") == 3


NOTEBOOK = """
import dataclasses, enum, functools, os, pathlib, settings

class Kind(enum.Enum):
    ONE = 1

@dataclasses.dataclass
class Shop:
    rate: int = 1
    @property
    def doubled(self):
        return self.rate * 2

QUERY, environ = pathlib.Path("query.sql"), os.environ
LIMIT, NAMES, SHOP = 1, {"a", "b", "c"}, Shop()

@functools.cache
def helper():
    return 1

def value_of(module):
    return module.VALUE

BOUND = functools.update_wrapper(functools.partial(str, 1), helper)

def make(scale=1):
    import lazy
    found = [LIMIT, sorted(NAMES), SHOP.doubled, helper(), settings.USED, Kind.ONE, os.getenv("MODE")]
    found += [value_of(lazy), BOUND(), environ.get('MODE'), QUERY.name]
    pathlib.Path("made").write_text(str(found))
"""


@pytest.mark.parametrize(
    ("edit", "status"),
    [
        ("", "up_to_date"),
        (NOTEBOOK.replace("    import lazy", "    '''Words.'''\n\n    import lazy  # why"), "up_to_date"),
        ("OTHER = settings.UNUSED = 5", "up_to_date"),
        (NOTEBOOK.replace("scale=1", "scale=2"), "success"),
        (NOTEBOOK.replace("* 2", "* 3"), "success"),
        (NOTEBOOK.replace("return 1", "return 2"), "success"),
        (NOTEBOOK.replace("ONE = 1", "ONE = 2"), "success"),
        (NOTEBOOK.replace("str, 1", "str, 2"), "success"),
        ("LIMIT = 2", "success"),
        ("NAMES.add('d')", "success"),
        ("SHOP.rate = 2", "success"),
        ("settings.USED = 2", "success"),
        ("import lazy; lazy.VALUE = 2", "success"),
        ("os.environ['MODE'] = 'other'", "success"),
        ("os.environ['UNNAMED'] = 'other'", "up_to_date"),
        ("QUERY.write_text('SELECT 1 -- why')", "up_to_date"),
        ("QUERY.write_text('SELECT 2')", "success"),
    ],
    ids=range(17),
)
def test_what_counts_is_the_code_and_the_values_in_memory(piply, monkeypatch, edit, status):
    piply.write("settings.py", "USED = UNUSED = 1")
    piply.write("lazy.py", "VALUE = 1")
    piply.write("query.sql", "SELECT 1")
    monkeypatch.setenv("MODE", "first")
    monkeypatch.setenv("UNNAMED", "first")
    namespace, seen = {"__name__": "__main__"}, []
    for text in (NOTEBOOK, edit):
        cell(text, namespace)
        seen.append(statuses(Pipeline("p", [Task("a", namespace["make"], products="made")]).run(threads=1)))
    assert seen == ["success", status]


def test_another_process_finds_it_fresh(piply, python):
    piply.write("settings.py", "USED = 1")
    piply.write("lazy.py", "VALUE = 1")
    text = f"{NOTEBOOK}\nfrom piply import *\nprint(Pipeline('p', [Task('a', make, products='made')]).run(1))"
    assert [python(text).split()[-1] for _ in range(2)] == ["success", "up_to_date"]


def test_when_in_doubt_it_runs():
    def run(function, *args):
        return Pipeline("p", [Task("a", function, args=args, products="made")]).run(threads=1)["a"]

    def write(value, result=None):
        Path("made").write_text("same")
        return result and result()

    def closure(value):
        return lambda: write(value)

    def half():
        write(1)
        raise ValueError

    assert [run(write, value).status for value in (1, 1, 2)] == ["success", "up_to_date", "success"]
    assert [run(closure(value)).status for value in (1, 1, 2)] == ["success", "up_to_date", "success"]
    assert [run(half).status, run(closure(2)).status] == ["failed", "success"]
    lock = threading.Lock()
    assert [run(write, lock).status for _ in range(2)] == ["success"] * 2
    assert [run(write, 1, threading.Lock).output.locked() for _ in range(2)] == [False] * 2
    Path("made").unlink()
    assert "did not make its product" in run(int).error


def test_serializers_carry_values_through_products():
    formats = {
        "serializer": lambda value, product: product.write_text(json.dumps(value)),
        "unserializer": lambda product: json.loads(product.read_text()),
    }
    pair = Task("pair", lambda: (1, 2), products="out/{tenant}.json")
    pipeline = Pipeline("p", [pair, pair >> Task("read", lambda context: context["pair"])], **formats)

    for status in ("success", "up_to_date"):
        report = pipeline.run(threads=1, tenant="acme")
        assert (report["pair"].status, report["pair"].output, report["read"].output) == (
            status,
            [1, 2],
            [1, 2],
        )
    assert Path("out/acme.json").read_text() == "[1, 2]"

    pair = Task("pair", lambda context: context["tenant_id"], products="shared.json")
    pipeline = Pipeline("p", [pair, pair >> Task("read", lambda context: context["pair"])], **formats)
    assert [pipeline.run(threads=1, tenant=name)["read"].output for name in "ab"] == ["a", "b"]
    with pytest.raises(InputError, match="has rewritten its product"):
        pipeline.run(threads=1, tenant="a", select="read")
