from tests.apply.projects import actions, changes, commit, deployment, pipeline, recorded, template

WORKSPACE = """
version: "1"
variables: {zip: 007, big: 1e3, nothing: "null", answer: NO}
connections: {db: "postgresql://me:hunter2@db/x"}
pipeline_templates:
  report:
    schedule: {every: 15m}
    entities: {shop: {north: {priority: 2, code: 01}}}
    tasks:
      extract***: {path: job.py, function: run, kwargs: {text: "1e3", real: 1e3, none: null}, timeout: 500ms}
      load: {type: cli, command: "echo {zip}\\n  echo \\u00e9 \\n", depends_on: extract, entities: false}
pipeline_deployments:
  acme: {template: report, tenant: acme, schedule: null, tasks: {extract: {kwargs: {text: "5"}}}}
"""


def test_revisions_say_who_applied_which_commit_and_what_changed(piply):
    piply.write("m/a.yaml", pipeline("a", "one"))
    head = commit(piply.root, "Add a")
    piply("apply", "-f", "m", env={"USER": "grace"})
    piply.write("m/a.yaml", pipeline("a", "two"))
    piply("apply", "-f", "m")
    second, first = piply.json("history")
    expected = {"number": 1, "author": "grace", "source": "m", "commit": head, "commit_subject": "Add a"}
    assert expected.items() <= first.items()
    assert second["summary"] == "1 configured"
    assert "-   tasks.work.command: one\n+   tasks.work.command: two" in piply("history", "2").stdout
    assert "no revision 3" in piply("history", "3", exit=1).stderr


def test_a_rollback_is_a_revision_that_the_next_apply_undoes(piply):
    piply.apply(pipeline("a", "one"), pipeline("b"))
    assert "no earlier revision" in piply("rollback", exit=1).stderr
    piply.apply(pipeline("a", "two"), pipeline("c"))
    undone = {"pipeline/a": "configured", "pipeline/b": "created", "pipeline/c": "pruned"}
    assert actions(piply("rollback")) == undone
    assert "Nothing changed" in piply("rollback", "1").stderr
    assert changes(piply("apply", "-f", "pipelines.yaml")).keys() == undone.keys()
    assert recorded(piply) == ["a", "c"]


def test_delete_leaves_a_valid_state(piply):
    piply.apply(template("t"), deployment("d", "t"), pipeline("alpha"))
    assert "no template named 't'" in piply("delete", "template/t", exit=1).stderr
    assert "Did you mean 'pipeline/alpha'" in piply("delete", "pipeline", "alpa", exit=1).stderr
    assert actions(piply("delete", "template/t", "deployment/d")) == {
        "template/t": "pruned",
        "pipeline/d": "pruned",
    }
    assert changes(piply("apply", "-f", "pipelines.yaml")) == {
        "template/t": "created",
        "pipeline/d": "created",
    }


def test_an_export_applies_as_unchanged_from_anywhere(piply):
    piply.write("job.py", "")
    piply.write("piply.yaml", WORKSPACE)
    piply("apply")
    exported = piply("export").stdout
    assert "hunter2" not in exported
    assert set(actions(piply("apply", "-f", "-", input=exported)).values()) == {"unchanged"}
    piply.write("../elsewhere/all.yaml", exported)
    assert changes(piply("apply", "-f", "../elsewhere")) == {}
    assert changes(piply("apply")) == {}
    assert "--reveal" in piply("validate", "-f", "../elsewhere", exit=1).stderr


def test_an_export_turns_a_single_file_into_manifests(piply):
    piply.write("job.py", "")
    piply.write("piply.yaml", WORKSPACE)
    exported = piply("export", "--reveal").stdout
    piply("apply")
    piply.write("manifests/all.yaml", exported)
    piply.write("piply.yaml", "include: manifests\n")
    assert set(actions(piply("apply")).values()) == {"unchanged"}
    assert piply("export", "--reveal").stdout == exported
