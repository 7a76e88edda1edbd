import pytest

import piply as api
from tests.driver import manifest, own_imports, shell

FORMATS = """
import json

def save(value, product):
    for each, part in zip(product, value) if isinstance(product, list) else [(product, value)]:
        each.write_text(json.dumps(part))

def load(product):
    return [*map(load, product)] if isinstance(product, list) else json.loads(product.read_text())

async def save_later(value, product):
    save(value, product)

async def load_later(product):
    return load(product)

def broken(*_):
    raise ValueError("no such format")

def idle(*_):
    pass

def by_hand():
    with open("by_hand.json", "w") as file:
        file.write("7")

def ignore(context):
    pass
"""
BOTH = {"serializer": "formats.py:save", "unserializer": "formats:load"}


@pytest.fixture
def reader(piply, step):
    piply.write("formats.py", FORMATS)
    return lambda name, **keys: step("read", name, kwargs={"name": name}, **keys)


@pytest.fixture(params=[None, 2], ids=["processes", "threads"])
def run(request, piply, monkeypatch):
    """Runs a manifest either way: both follow the same rules."""
    monkeypatch.chdir(piply.root)

    def run_once(**spec):
        piply.write("p.yaml", manifest("p", **spec))
        return api.load("p.yaml")["p"].run(request.param)

    with own_imports(piply.root):
        yield run_once


def test_values_go_through_products_also_when_up_to_date(piply, step, reader, run):
    later = {"serializer": "formats.py:save_later", "unserializer": "formats.py:load_later"}
    makers = {
        "one": step("pair", products="new folder/{ds}.json"),
        "two": step("pair", products=["a.json", "b.json"]),
        "later": step("pair", products="later.json", **later),
        "by_hand": {"call": "formats.py:by_hand", "products": "by_hand.json"},
        "plain": step("pair"),
    }
    tasks = makers | {f"read_{name}": reader(name) for name in makers}
    for status in ("success", "up_to_date"):
        report = run(tasks=tasks, **BOTH)
        assert [report[name].status for name in makers] == [status] * 4 + ["success"]
        assert [report[f"read_{name}"].output for name in makers] == ["[1, 2]"] * 3 + ["7", "(1, 2)"]
    assert (piply.read("a.json"), piply.read("b.json")) == ("1", "2")


def test_without_the_producers_unserializer(piply, step, reader, run):
    tasks = {
        "made": step("pair", products="made.json", serializer="formats.save", group="g"),
        "own": reader("made", unserializer="formats.load"),
        "path": reader("made"),
        "member": reader("made", group="g"),
    }
    outputs = [task.output for task in run(tasks=tasks).values()]
    assert outputs == [piply.root / "made.json", "[1, 2]", repr(piply.root / "made.json"), "(1, 2)"]


def test_failures_land_on_the_task_at_fault(piply, step, reader, run):
    tasks = {
        "unsaved": step("pid", products="a", serializer="formats.py:broken"),
        "unwritten": step("pid", products="b", serializer="formats.py:idle"),
        "misspelt": step("pair", products="c", unserializer="formats.py:laod"),
        "unreadable": step("pid", products="d", unserializer="formats.py:broken"),
        "reads": reader("unreadable"),
        "ignores": {"call": "formats.py:ignore", "depends_on": "unreadable"},
    }
    errors = {name: task.error for name, task in run(tasks=tasks, **BOTH).items() if task.error}
    assert list(errors) == ["unsaved", "unwritten", "misspelt", "reads"]
    assert errors["unsaved"] == "ValueError: no such format"
    assert "did not make its product" in errors["unwritten"]
    assert "did you mean load" in errors["misspelt"]
    assert piply.read("calls") == ""
    assert "no such format" in errors["reads"]


def test_a_command_gets_the_path_and_a_missing_file_is_refused(piply, step, reader):
    tasks = {"made": step("pair", products="out/pair.json"), "command": shell("cat {outputs.made}", "made")}
    piply.apply(manifest("p", tasks=tasks, **BOTH))
    assert piply.output(piply.run("p"), "command") == "[1, 2]"

    piply.write("pipelines.yaml", manifest("p", tasks=tasks, serializer="fromats.py:save"))
    assert "fromats.py does not exist" in piply("apply", "-f", "pipelines.yaml", exit=1).stderr
