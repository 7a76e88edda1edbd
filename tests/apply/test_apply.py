import pytest

from piply.errors import ConflictError, ManifestError
from piply.operations import apply
from piply.operations.applying.proposal import Options
from piply.operations.applying.snapshot import Commit, read_checkout, read_paths
from piply.store import events, pipelines
from tests.apply.projects import actions, changes, deployment, pipeline, recorded, template
from tests.driver import manifest


def test_reading_commands_write_nothing(piply):
    piply.write("m/a.yaml", pipeline("a"))
    assert piply("validate", "-f", "m").stdout == "1 resource is valid\n"
    assert "pipeline/a created" in piply("diff", "-f", "m", exit=1).stdout
    assert actions(piply("apply", "-f", "m", "--dry-run")) == {"pipeline/a": "created (dry run)"}
    assert not piply.state.exists()


def test_a_resource_is_created_configured_and_pruned(piply):
    piply.write("m/a.yaml", template("t") + deployment("d", "t") + pipeline("a") + pipeline("b"))
    first = piply("apply", "-f", "m")
    assert set(actions(first).values()) == {"created"}
    assert "new state folder" in first.stderr
    assert "no controller" in first.stderr

    piply.write("m/a.yaml", template("t", "date") + deployment("d", "t") + pipeline("a"))
    assert actions(piply("apply", "-f", "m")) == {
        "template/t": "configured",
        "pipeline/a": "unchanged",
        "pipeline/b": "pruned",
        "pipeline/d": "configured",
    }
    project = piply.project()
    assert [(each.name, each.generation, each.revision) for each in pipelines.current(project.db)] == [
        ("a", 1, 1),
        ("d", 2, 2),
    ]
    reasons = [event.reason for event in events.newest(project.db, subject="pipeline/b", limit=9)]
    assert reasons == ["Pruned", "Created"]


def test_comments_key_order_and_a_move_are_not_changes_but_other_paths_are(piply):
    old = piply.write("m/a.yaml", pipeline("a", title="A", priority=1) + pipeline("b"))
    piply("apply", "-f", "m")
    old.unlink()
    piply.write("m/z.yaml", "# moved\n" + pipeline("a", priority=1, title="A"))
    piply.write("m/deeper/b.yaml", pipeline("b"))
    assert actions(piply("apply", "-f", "m")) == {"pipeline/a": "unchanged", "pipeline/b": "configured"}
    project = piply.project()
    assert pipelines.get(project.db, "a").file == "m/z.yaml"


def test_a_project_is_the_same_by_way_of_a_link(piply, tmp_path):
    piply.write("m/a.yaml", pipeline("a"))
    piply("apply", "-f", "m")
    link = tmp_path / "link"
    link.symlink_to(piply.root)
    piply("diff", "-f", "m", "--state", link / ".piply")
    piply("diff", "-f", link / "m", "--state", piply.state)


def test_every_mistake_is_reported_and_nothing_lands(piply):
    piply.write("m/a.yaml", pipeline("a"))
    piply("apply", "-f", "m")
    piply.write("m/a.yaml", pipeline("new") + deployment("d", "broken") + deployment("e", "absent"))
    piply.write("m/b.yaml", template("broken", shedule="@daily"))
    piply.write("m/c.yaml", pipeline("new") + manifest("s", tasks={"t": {"path": "gone.py"}}))
    problems = piply("apply", "-f", "m", exit=1).stderr.splitlines()[1:]
    expected = ["no template named 'absent'", "Did you mean 'schedule'", "duplicate name 'new'", "m/gone.py"]
    assert len(problems) == len(expected)
    assert all(words in problem for words, problem in zip(expected, problems, strict=True))
    assert recorded(piply) == ["a"]


def test_a_typo_in_a_single_file_hides_no_other_mistake(piply):
    piply.write(
        "piply.yaml",
        """
        version: "1"
        pipelines:
          a: {shedule: "@daily", tasks: {t: {type: cli, command: "true"}}}
          b: {tasks: {t: {path: gone.py}}}
        """,
    )
    problems = piply("validate", exit=1).stderr
    assert "piply.yaml:4: " in problems
    assert "piply.yaml:5: " in problems


def test_a_path_is_checked_with_the_rest_but_not_for_their_scripts(piply):
    script = piply.write("a/job.py", "")
    piply.write(
        "a/a.yaml", manifest("t", "PipelineTemplate", tasks={"t": {"path": "job.py"}}) + pipeline("a")
    )
    piply.write("b/b.yaml", deployment("d", "t"))
    piply.write("c/c.yaml", pipeline("c"))
    piply("apply", "-f", "a", "-f", "b")
    script.unlink()
    piply("apply", "-f", "c")
    assert "a/job.py does not exist" in piply("apply", "-f", "b", exit=1).stderr
    piply.write("a/a.yaml", pipeline("a"))
    assert "b/b.yaml:2: there is no template named 't'" in piply("apply", "-f", "a", exit=1).stderr


@pytest.mark.parametrize(
    ("total", "kept", "refused"), [(1, 0, True), (6, 1, False), (7, 1, True), (12, 6, False), (13, 6, True)]
)
def test_the_prune_guard(piply, total, kept, refused):
    project = piply.project()

    def read(count):
        path = piply.write("a.yaml", "".join(pipeline(f"p{number}") for number in range(count)))
        return read_paths(project.folder, [path])

    apply.apply_snapshot(project, read(total))
    assert bool(apply.plan(project, read(kept)).refusal) == refused
    apply.apply_snapshot(project, read(kept), Options(force=refused))
    assert len(recorded(piply)) == kept


def test_an_empty_path_needs_force_and_diff_says_so(piply):
    piply.write("m/a.yaml", pipeline("a"))
    piply("apply", "-f", "m")
    (piply.root / "m/a.yaml").unlink()
    assert "--force" in piply("diff", "-f", "m", exit=1).stderr
    assert "--force" in piply("apply", "-f", "m", exit=1).stderr
    assert actions(piply("apply", "-f", "m", "--force")) == {"pipeline/a": "pruned"}


def test_what_no_prune_kept_is_pruned_later_and_if_revision_guards_it(piply):
    piply.write("a.yaml", pipeline("a") + pipeline("b"))
    piply("apply", "-f", "a.yaml", "--if-revision", "0")
    piply.write("a.yaml", pipeline("a"))
    assert changes(piply("apply", "-f", "a.yaml", "--no-prune")) == {}
    assert "at revision 1, not 0" in piply("apply", "-f", "a.yaml", "--if-revision", "0", exit=1).stderr
    assert changes(piply("apply", "-f", "a.yaml", "--if-revision", "1")) == {"pipeline/b": "pruned"}


def test_a_pruned_pipeline_loses_its_queued_runs_and_keeps_its_pause(piply):
    piply.apply(pipeline("a"), pipeline("b"))
    piply("pause", "b")
    piply("run", "b", "--detach")
    piply.write("pipelines.yaml", pipeline("a"))
    assert "queued runs to cancel: 1" in piply("diff", "-f", "pipelines.yaml", exit=1).stdout
    piply.apply(pipeline("a"))
    [run] = piply.json("runs")
    assert (run["status"], run["reason"]) == ("cancelled", "its pipeline was pruned in revision 2")
    piply.apply(pipeline("a"), pipeline("b"))
    project = piply.project()
    back = pipelines.get(project.db, "b")
    assert back.paused_since
    assert back.generation == 2


def test_an_apply_that_loses_a_race_is_planned_again(piply):
    project = piply.project()

    def plan(name, text, **options):
        snapshot = read_paths(project.folder, [piply.write(name, text)])
        return apply.plan(project, snapshot, Options(**options))

    apply.apply_proposal(project, plan("t.yaml", template("t") + pipeline("a")))
    user, rival = plan("d.yaml", deployment("d", "t")), plan("x.yaml", pipeline("b"))
    strict, harmless = plan("s.yaml", pipeline("s"), if_revision=1), plan("h.yaml", pipeline("h"))
    apply.apply_proposal(project, plan("t.yaml", pipeline("a") + pipeline("b")))
    with pytest.raises(ManifestError, match="no template named 't'"):
        apply.apply_proposal(project, user)
    with pytest.raises(ConflictError, match=r"belongs to 't\.yaml'"):
        apply.apply_proposal(project, rival)
    with pytest.raises(ConflictError, match="at revision 2"):
        apply.apply_proposal(project, strict)
    assert apply.apply_proposal(project, harmless)["revision"] == 3


def test_applies_at_once_into_a_new_state_all_land(piply):
    names = ["a", "b", "c", "d"]
    paths = [piply.write(f"{name}.yaml", pipeline(name)) for name in names]
    processes = [piply.spawn("apply", "-f", path) for path in paths]
    assert [process.wait() for process in processes] == [0] * len(names)
    assert recorded(piply) == names


def test_an_unchanged_apply_parses_nothing(piply):
    piply.apply(pipeline("a", schedule="@daily"))
    imports = piply("apply", "-f", "pipelines.yaml", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "piply.operations.apply" in imports
    assert "yaml" not in imports
    assert "pydantic" not in imports


def test_a_commit_that_changes_only_a_script_is_a_revision(piply):
    project = piply.project()

    def land(commit, script):
        piply.write(f".piply/checkouts/{commit}/m/a.yaml", manifest("a", tasks={"t": {"path": "job.py"}}))
        piply.write(f".piply/checkouts/{commit}/m/{script}", "")
        return apply.apply_snapshot(
            project, read_checkout(project.folder, "git", Commit(commit, "Ada", "Fix"), "m")
        )

    assert [land(commit, "job.py")["revision"] for commit in ("aaa", "aaa", "bbb")] == [1, 1, 2]
    with pytest.raises(ManifestError, match=r"job\.py does not exist"):
        land("ccc", "renamed.py")
    current = pipelines.get(project.db, "a")
    assert (current.commit_id, current.generation) == ("bbb", 1)
