"""For random pairs of manifest sets, `apply` does exactly what `diff` said."""

import shutil
import tempfile
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as some

from piply.operations import revisions
from piply.operations.apply import apply_snapshot
from piply.operations.applying.proposal import Options
from piply.operations.applying.snapshot import read_paths
from piply.operations.diff import diff_snapshot
from piply.operations.project import Project
from piply.plan import graph
from piply.store import pipelines
from piply.store.folder import StateFolder
from tests.driver import manifest, shell

FORCED = Options(force=True)
WORDS = some.sampled_from(["x", "y"])
SHARED = {
    "variables": some.dictionaries(WORDS, WORDS),
    "entities": some.fixed_dictionaries({"shop": some.lists(WORDS, unique=True, min_size=1)}),
}
SETTINGS = {**SHARED, "schedule": some.sampled_from(["@daily", "@hourly"]), "paused": some.booleans()}


@some.composite
def tasks(draw):
    names = draw(some.lists(some.sampled_from("abc"), unique=True, min_size=1))
    return {
        name: shell(f"echo {draw(WORDS)}", *(other for other in names[:index] if draw(some.booleans())))
        for index, name in enumerate(names)
    }


RUNNABLE = some.fixed_dictionaries({"tasks": tasks()}, optional=SETTINGS)
OVERRIDES = some.fixed_dictionaries({}, optional={**SETTINGS, "tenant": WORDS})


@some.composite
def edits(draw):
    """Two sets, as (file, manifest) by name. The second keeps part of the first."""

    def resource(name):
        if name == "w":
            text = manifest(name, "Workspace", **draw(some.fixed_dictionaries({}, optional=SHARED)))
        elif name == "t":
            text = manifest(name, "PipelineTemplate", **draw(RUNNABLE))
        elif draw(some.booleans()):
            text = manifest(name, "PipelineDeployment", template="t", **draw(OVERRIDES))
        else:
            text = manifest(name, **draw(RUNNABLE))
        return draw(some.sampled_from(["a.yaml", "b.yaml", "deep/c.yaml"])), text

    def names():
        return ["t", *(name for name in "wpqr" if draw(some.integers(0, 3)) < 3)]

    first = {name: resource(name) for name in names()}
    return first, {
        name: first[name] if name in first and draw(some.booleans()) else resource(name) for name in names()
    }


def written(project, resources):
    folder = project.folder.project / "m"
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "deep").mkdir(parents=True)
    for file, text in resources.values():
        with (folder / file).open("a") as stream:
            stream.write(text)
    return read_paths(project.folder, [folder])


def digests(project):
    return {f"pipeline/{each.name}": each.definition for each in pipelines.current(project.db)}


def task_ids(project, digest):
    return {node.id for node in graph.expand(pipelines.definition(project.db, digest))} if digest else set()


def by_resource(outcomes):
    return {each["resource"]: each["action"] for each in outcomes if each["action"] != "unchanged"}


@settings(max_examples=100)
@given(edits())
def test_apply_does_what_diff_said(pair):
    with tempfile.TemporaryDirectory() as folder:
        project = Project(StateFolder(Path(folder, ".piply")), clock=lambda: 1_800_000_000).rehearsal()
        apply_snapshot(project, written(project, pair[0]), FORCED)
        before, snapshot = digests(project), written(project, pair[1])
        said = diff_snapshot(project, snapshot, FORCED)["changes"]
        applied = apply_snapshot(project, snapshot, FORCED)
        after = digests(project)

        assert by_resource(applied["resources"]) == by_resource(said)
        assert {key for key in before | after if before.get(key) != after.get(key)} <= by_resource(
            said
        ).keys()
        for effect in said:
            old, new = (task_ids(project, side.get(effect["resource"])) for side in (before, after))
            assert (set(effect["tasks_added"]), set(effect["tasks_removed"])) == (new - old, old - new)
        assert not diff_snapshot(project, snapshot, FORCED)["changed"]

        fresh = project.rehearsal()
        apply_snapshot(fresh, snapshot, FORCED)
        assert digests(fresh) == after
        if said:
            assert revisions.show(project, 2)["changes"] == said
            revisions.rollback(project)
            assert digests(project) == before
            apply_snapshot(project, snapshot, FORCED)
            assert digests(project) == after
