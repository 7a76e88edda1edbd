import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest
import yaml

import piply as api
from piply import InputError, Pipeline, Task
from tests.driver import manifest, shell


def nothing():
    pass


def test_importing_piply_imports_nothing_else(python):
    listed = "import sys; before = set(sys.modules); import piply; print(*set(sys.modules) - before)"
    assert python(listed).split() == ["piply"]
    assert all(getattr(api, name).__name__ == name for name in api.__all__)
    assert all(issubclass(getattr(api, name), api.PiplyError) for name in dir(api) if name.endswith("Error"))
    assert not hasattr(api, "Workflow")


def test_type_checkers_see_the_names(piply):
    piply.write(
        "typed.py",
        """
        import piply
        task = piply.Task("a", func=print, priority=2) >> piply.Task("b", print, max_retries=1)
        status: int = piply.Pipeline("p", [task]).run(threads=1, select="b")["b"].status
        piply.Task("c", print, prority=2)
        piply.Workflow
        """,
    )
    said = subprocess.run(
        [sys.executable, "-m", "mypy", "--strict", "typed.py"], capture_output=True, text=True
    )
    assert [line.split(":")[1] for line in said.stdout.splitlines() if ": error" in line] == ["4", "5", "6"]


def test_a_pipeline_is_a_mapping_that_follows_later_edges(here):
    a, b, c, d = (Task(name, nothing) for name in "abcd")
    pipeline = Pipeline("p", [d, c, b, a])
    assert pipeline.upstream("d") == []
    a >> [b, c] >> d

    assert dict(pipeline) == {"a": a, "b": b, "c": c, "d": d}
    assert d.depends_on == ["b", "c"]
    assert (pipeline.upstream(d), pipeline.upstream("d", direct=True)) == (["a", "c", "b"], ["c", "b"])
    assert (pipeline.downstream("a"), pipeline.downstream("d")) == (["c", "b", "d"], [])
    assert [(step.name, step.action) for step in pipeline.plan(2, select="b*")] == [
        ("b", "run"),
        ("d", "run"),
    ]
    assert pipeline.get("e") is None
    with pytest.raises(api.NotFoundError, match=r"has no task 'D'\. Did you mean 'd'"):
        pipeline["D"]
    d >> a
    with pytest.raises(InputError, match="cycle"):
        pipeline.run(threads=1)
    assert list(here.iterdir()) == []


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (lambda: Task("a b", nothing), "cannot be a name"),
        (lambda: Task(nothing), "first argument is its name"),
        (lambda: Task("a"), "nothing to run"),
        (lambda: Task("a", 5), "must be callable"),
        (lambda: Task("a", nothing, prority=1), "Did you mean 'priority'"),
        (lambda: Task("a", nothing, max_retries=-1), "attempts: must be a whole number"),
        (lambda: Task("a", nothing, max_retries=1, retry={}), "says the same"),
        (lambda: Task("a", nothing, args="text"), r"args=\[value\]"),
        (lambda: Task("a", nothing, call="a:b"), "cannot go with `call`"),
        (lambda: Task("a", nothing, depends_on=[nothing]), "not on a function"),
        (lambda: Task("a", nothing, products=[object()]), "cannot hold"),
        (lambda: Task("a", command="true"), "type: cli|type cli"),
        (lambda: Pipeline("p", []), "at least one task"),
        (lambda: Pipeline("p", [nothing]), "list of Task objects"),
        (lambda: Pipeline("p", [Task("a", nothing), Task("a", nothing)]), "two tasks named 'a'"),
        (lambda: Pipeline("p", [Task("b", nothing, depends_on=Task("a", nothing))]), "Add it to the list"),
        (lambda: Pipeline("p", [Task("load", nothing), Task("b", nothing, depends_on="laod")]), "'load'"),
        (lambda: Pipeline("p", [Task("a", nothing)], schedule="never"), "pipeline 'p'"),
        (lambda: Pipeline("p", [Task("a", nothing)]).run(threads=0), "from 1 up"),
        (lambda: Pipeline("p", [Task("a", nothing)]).run(threads=1, select="x"), "matches no task"),
        (lambda: Pipeline("p", [Task("a", nothing)]).run(threads=1, select=[]), "is empty"),
        (lambda: Pipeline("p", [Task("a", nothing)]).run(threads=1, artifacts_dir="/dev/null/x"), "create"),
        (lambda: Pipeline("p", [Task("a", nothing)]).plot("graph.png"), "formats are svg"),
        (lambda: Pipeline("p", [Task("a", lambda: 1)]).run(), "a lambda, which another process cannot"),
        (lambda: Pipeline("p", [Task("a", print, args=[(1, 2)])]).to_manifest(), "type tuple"),
        (lambda: api.Client(".piply"), "state="),
    ],
)
def test_mistakes_are_named(make, complaint, here):
    with pytest.raises(InputError, match=complaint):
        make()
    assert list(here.iterdir()) == []


def test_a_plot_shows_itself_in_jupyter(here):
    from IPython.core.formatters import DisplayFormatter

    first = Task("first", lambda: 1 / 0)
    pipeline = Pipeline("p", [first, first >> Task("second", nothing)])

    shown, _ = DisplayFormatter().format(pipeline.plot(report=pipeline.run(threads=1)))
    assert all(part in shown["image/svg+xml"] for part in ("second", "box failed", "box skipped"))
    assert pipeline.plot("graph.dot") == Path("graph.dot").read_text()
    assert "t0 -> t1" in Path("graph.dot").read_text()
    assert "first" not in pipeline.plot(format="mermaid", select="second")


def test_a_manifest_runs_as_the_objects_would(piply):
    piply.write("shop/__init__.py", "")
    piply.write("shop/steps.py", "from . import prices\ndef total(count): return count * prices.EACH")
    piply.write("shop/prices.py", "EACH = 3")
    piply.write("plain.py", "def echo(*args, **kwargs): return [args, kwargs]")
    from functools import partial

    import plain
    from shop import steps

    tricky = ["{ds}", "${HOME}", "${secret:A}", '{"a": 1}', "007", "1e3", "true", 1.5, None, {"k": ["{x}"]}]
    total = Task("total", partial(steps.total, 4), max_retries=2, retry_delay=timedelta(minutes=1))
    tasks = [
        total,
        Task("echo", partial(plain.echo, 1, a=1), args=tricky, kwargs={"b": "NO"}, priority="high"),
        total >> Task("say", type="cli", command="echo {outputs.total}"),
    ]
    piply.write("manifests/p.yaml", Pipeline("p", tasks, schedule="@daily").to_manifest("manifests"))
    piply("apply", "-f", "manifests")

    run = piply.run("p")
    assert piply.output(run, "echo") == [[1, *tricky], {"a": 1, "b": "NO"}]
    assert piply.output(run, "say") == "12"
    loaded = api.load("manifests")["p"]
    assert loaded["total"].spec["retry"] == total.spec["retry"] == {"attempts": 2, "delay_seconds": 60}
    assert yaml.safe_load(loaded.to_manifest("manifests")) == yaml.safe_load(piply.read("manifests/p.yaml"))
    assert str(piply.root) not in piply.read("manifests/p.yaml")


def test_loading_gives_the_same_objects_and_writes_nothing(piply):
    tasks = {"pull": shell("echo {tenant}"), "merge": shell("true", "pull", entities=False)}
    piply.write("m/t.yaml", manifest("t", "PipelineTemplate", tasks=tasks, entities={"region": ["eu", "us"]}))
    piply.write("m/d.yaml", manifest("acme", "PipelineDeployment", template="t", tenant="acme"))

    (pipeline,) = api.load("m").values()
    assert (pipeline.name, list(pipeline)) == ("acme", ["eu.pull", "us.pull", "merge"])
    assert pipeline["merge"].depends_on == pipeline.upstream("merge") == ["eu.pull", "us.pull"]
    assert pipeline.downstream("pull") == ["merge"]
    assert pipeline.plan()[0].command == "echo acme"
    assert pipeline.status()["merge"] == (True, ["it has no products"], None)
    with pytest.raises(InputError, match="read-only"):
        pipeline["eu.pull"] >> pipeline["us.pull"]
    assert not piply.state.exists()

    piply.write("elsewhere/copy.yaml", pipeline.to_manifest("elsewhere"))
    assert api.load("elsewhere")["acme"]["merge"].spec == pipeline["merge"].spec
    piply.write("m/d.yaml", manifest("acme", "PipelineDeployment", template="t", tennant="acme"))
    with pytest.raises(api.ManifestError, match=r"m/d.yaml:8: .*Did you mean 'tenant'"):
        api.load("m")
