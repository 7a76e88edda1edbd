import pytest

from piply.errors import ConflictError
from piply.operations.apply import apply_snapshot
from piply.operations.applying.proposal import Options
from piply.operations.applying.snapshot import read_paths
from piply.store import sources
from tests.apply.projects import actions, changes, pipeline, recorded


@pytest.fixture
def applied(piply):
    """Apply paths in this process, and give the changes."""
    project = piply.project()

    def apply(*paths, **options):
        snapshot = read_paths(project.folder, [piply.root / path for path in paths])
        outcomes = apply_snapshot(project, snapshot, Options(**options))["resources"]
        return {each["resource"]: each["action"] for each in outcomes if each["action"] != "unchanged"}

    return apply


def test_another_sources_resource_is_a_conflict_until_it_is_taken_over(piply):
    piply.write("one/a.yaml", pipeline("a") + pipeline("b"))
    piply.write("two/a.yaml", pipeline("a"))
    piply("apply", "-f", "one")
    refusal = piply("apply", "-f", "two", exit=1).stderr
    assert all(words in refusal for words in ("one/a.yaml:2", "two/a.yaml:2", "--take-over"))
    piply("diff", "-f", "two", exit=2)
    assert "taken over from 'one'" in piply("diff", "-f", "two", "--take-over", exit=1).stdout
    assert actions(piply("apply", "-f", "two", "--take-over")) == {"pipeline/a": "configured"}
    assert "belongs to 'two'" in piply("apply", "-f", "one", exit=1).stderr


def test_standard_input_never_prunes(piply):
    piply("apply", "-f", "-", input=pipeline("a") + pipeline("b"))
    assert actions(piply("apply", "-f", "-", input=pipeline("a", "date"))) == {"pipeline/a": "configured"}
    assert "`include` works only" in piply("apply", "-f", "-", input="include: m\n", exit=1).stderr
    piply.write("c.yaml", pipeline("c"))
    assert changes(piply("apply", "-f", ".")) == {"pipeline/c": "created"}


def test_a_path_inside_a_source_prunes_only_beneath_itself(piply, applied):
    piply.write("m/x/a.yaml", pipeline("a") + pipeline("b"))
    piply.write("m/xy/c.yaml", pipeline("c") + pipeline("d"))
    applied("m")
    piply.write("m/x/a.yaml", pipeline("a") + pipeline("e"))
    piply.write("m/xy/c.yaml", pipeline("c"))
    assert applied("m/x") == {"pipeline/b": "pruned", "pipeline/e": "created"}
    piply.write("m/x/a.yaml", pipeline("a"))
    assert applied("m") == {"pipeline/d": "pruned", "pipeline/e": "pruned"}


def test_a_resource_moves_within_a_source_but_is_not_copied(piply, applied):
    piply.write("m/a.yaml", pipeline("a") + pipeline("b"))
    applied("m")
    piply.write("m/b.yaml", pipeline("b"))
    with pytest.raises(ConflictError, match=r"m/a\.yaml"):
        applied("m/b.yaml")
    piply.write("m/a.yaml", pipeline("a"))
    assert applied("m/b.yaml") == {}
    assert applied("m") == {}


def test_a_resource_moves_between_paths_that_are_given_together(piply, applied):
    piply.write("a.yaml", pipeline("a") + pipeline("moving"))
    piply.write("b.yaml", pipeline("b"))
    applied("a.yaml", "b.yaml")
    piply.write("a.yaml", pipeline("a"))
    piply.write("b.yaml", pipeline("b") + pipeline("moving"))
    assert applied("b.yaml", "a.yaml") == {}
    assert applied("a.yaml") == {}


@pytest.mark.parametrize("first", ["m", ".", "piply.yaml"])
@pytest.mark.parametrize("second", ["m", ".", "piply.yaml"])
def test_a_folder_its_parent_and_a_file_that_includes_it_agree(piply, applied, first, second):
    piply.write("piply.yaml", "include: m\n")
    old = piply.write("m/a.yaml", pipeline("a") + pipeline("b"))
    applied(first)
    old.unlink()
    piply.write("m/renamed.yaml", pipeline("a"))
    assert applied(second) == {"pipeline/b": "pruned"}
    assert applied(first) == {}
    assert applied("m", ".", "piply.yaml") == {}


def test_dropping_an_include_or_a_globbed_file_prunes(piply, applied):
    piply.write("piply.yaml", "include: [m, 'globbed/*.yaml']\n")
    piply.write("m/a.yaml", pipeline("a"))
    piply.write("globbed/b.yaml", pipeline("b"))
    doomed = piply.write("globbed/c.yaml", pipeline("c"))
    applied("m")
    applied("piply.yaml")
    doomed.unlink()
    assert applied("piply.yaml") == {"pipeline/c": "pruned"}
    piply.write("piply.yaml", "include: ['globbed/*.yaml']\n")
    assert applied("piply.yaml", prune=False) == {}
    assert applied("piply.yaml") == {"pipeline/a": "pruned"}


def test_a_file_that_two_sources_include_stays_while_one_does(piply, applied):
    piply.write("shared.yaml", pipeline("shared"))
    for name in ("a", "b"):
        piply.write(f"{name}/piply.yaml", "include: ../shared.yaml\n" + pipeline(name))
        applied(name)
    piply.write("b/piply.yaml", pipeline("b"))
    assert applied("b") == {}
    piply.write("a/piply.yaml", pipeline("a"))
    assert applied("a") == {"pipeline/shared": "pruned"}


def test_an_ignored_folder_that_is_a_source_of_its_own_is_left_alone(piply, applied):
    piply.write("local/a.yaml", pipeline("a"))
    piply.write("b.yaml", pipeline("b"))
    piply.write("c.yaml", pipeline("c"))
    piply.write(".piplyignore", "local/\n")
    for path in ("local", ".", "local"):
        applied(path)
    piply.write(".piplyignore", "local/\nc.yaml\n")
    assert applied(".") == {"pipeline/c": "pruned"}


def test_a_watched_source_alone_changes_its_resources(piply, applied):
    piply.write("other/a.yaml", pipeline("a"))
    piply.write("m/a.yaml", pipeline("a") + pipeline("b"))
    applied("m")
    project = piply.project()
    lock = sources.watch(project.db, "m")
    piply.write("m/a.yaml", pipeline("a", "date") + pipeline("b"))
    assert applied("m") == {"pipeline/a": "configured"}
    for command in (["apply", "-f", "other", "--take-over"], ["delete", "pipeline/a"], ["rollback"]):
        assert "Edit m/a.yaml" in piply(*command, exit=1).stderr
    lock.release()
    piply("delete", "pipeline/a")
    assert recorded(piply) == ["b"]


def test_run_applies_the_workspace_and_mentions_only_changes(piply):
    piply.write("piply.yaml", "include: m\n")
    piply.write("m/a.yaml", pipeline("a"))
    piply("apply", "-f", "m")
    piply.write("m/b.yaml", pipeline("b"))
    result = piply("run", "b")
    assert "pipeline/b created" in result.stderr
    assert "pipeline/a" not in result.stdout + result.stderr
