import pytest

from piply.operations.apply import apply_snapshot
from piply.operations.applying.proposal import Options
from piply.operations.applying.snapshot import read_text
from piply.operations.diff import diff_snapshot
from piply.plan.redact import redact
from tests.apply.projects import commit, deployment, pipeline, template
from tests.driver import git, manifest, shell


@pytest.fixture
def effects(piply, clock):
    """Apply one text, and give the effects of another by resource."""
    clock.now = 1_800_000_000  # 2027-01-15 08:00 UTC
    project = piply.project(clock=clock)

    def compare(before, after):
        apply_snapshot(project, read_text(before.encode(), "test"))
        found = diff_snapshot(project, read_text(after.encode(), "test"), Options())
        return {effect["resource"]: effect for effect in found["changes"]}

    return compare


def test_exit_codes(piply):
    piply.apply(pipeline("a"))
    assert piply("diff", "-f", "pipelines.yaml").stdout == ""
    piply.write("broken.yaml", "kind: [")
    for arguments in (
        ["-f", "broken.yaml"],
        ["-f", "absent"],
        [],
        ["-f", "pipelines.yaml", "--against", "x"],
    ):
        assert piply("diff", *arguments, exit=2).stderr


def test_tasks_and_edges_are_compared_after_expansion(effects):
    tasks = {"get": shell("true"), "sum": shell("true", "get", entities=False)}
    before, after = (
        manifest("a", entities={"shop": shops}, tasks=tasks) for shops in (["x", "y"], ["y", "z"])
    )
    effect = effects(before, after)["pipeline/a"]
    assert (effect["tasks_added"], effect["tasks_removed"]) == (["z.get"], ["x.get"])
    assert (effect["edges_added"], effect["edges_removed"]) == ([["z.get", "sum"]], [["x.get", "sum"]])


def test_a_variable_reaches_only_those_that_do_not_set_it(effects):
    def manifests(value):
        shared = template("t", "echo {path}", variables={"out": value, "path": "{out}/x"})
        return shared + deployment("d", "t") + deployment("own", "t", variables={"out": "mine"})

    found = effects(manifests("/old"), manifests("/new"))
    assert list(found) == ["template/t", "pipeline/d"]
    assert found["pipeline/d"]["through"] == ["template/t", "variable/out"]
    assert found["pipeline/d"]["fields"] == [{"path": "variables.out", "before": "/old", "after": "/new"}]
    assert found["pipeline/d"]["variable_uses"] == {"out": ["work"]}


def test_fire_times_pauses_sensors_and_start_order(effects):
    def manifests(hour, paused, folder, order):
        sensors = {
            "moved": {"type": "file_sensor", "path": folder},
            "tuned": {"type": "file_sensor", "path": "in", "interval": hour},
        }
        return (
            pipeline("timed", schedule={"cron": f"0 {hour} * * *", "timezone": "Europe/Berlin"})
            + pipeline("held", paused=paused)
            + pipeline("sensing", sensors=sensors)
            + manifest("ordered", tasks={name: shell("true") for name in order})
        )

    found = effects(manifests(2, False, "a", "xy"), manifests(12, True, "b", "yx"))
    fires = found["pipeline/timed"]["next_runs"]
    assert (fires["before"][0], fires["after"][0]) == (
        "2027-01-16T02:00:00+01:00",
        "2027-01-15T12:00:00+01:00",
    )
    assert found["pipeline/held"]["paused"] == {"before": False, "after": True}
    assert found["pipeline/sensing"]["sensors_reset"] == ["moved"]
    assert found["pipeline/ordered"]["start_order"] == {"before": ["x", "y"], "after": ["y", "x"]}


def test_one_edit_in_200_deployments_is_shown_once(piply):
    deployments = [deployment(f"shop{number}", "t", tenant=f"t{number}") for number in range(200)]
    piply.apply(template("t", "old {tenant}"), *deployments)
    piply.write("pipelines.yaml", template("t", "new {tenant}") + "".join(deployments))
    shown = piply("diff", "-f", "pipelines.yaml", exit=1).stdout
    assert shown.count("new {tenant}") == 1
    assert "200 pipelines configured, through template/t" in shown
    assert "shop199" in shown
    assert len(shown.splitlines()) < 40


def test_users_text_stays_text(piply):
    piply.write("a.yaml", pipeline("a", "true\n```\n# @all <img>\n````", title="\x1b[2J"))
    heading, _, opening, *body, closing = piply(
        "diff", "-f", "a.yaml", "-o", "markdown", exit=1
    ).stdout.splitlines()
    assert (heading, opening, closing) == ("### piply: 1 created", "`````diff", "`````")
    assert "+     # @all <img>" in body
    assert "\x1b" not in "".join(body)


def test_a_changed_password_is_a_change_that_is_never_shown(piply):
    def workspace(password):
        return manifest("w", "Workspace", connections={"db": f"postgresql://me:{password}@db/x"})

    piply.apply(workspace("hunter2"), pipeline("a"))
    piply.write("pipelines.yaml", workspace("hunter3") + pipeline("a"))
    for command in (["diff", "-f", "pipelines.yaml"], ["history", "1", "-o", "json"], ["export"]):
        shown = piply(*command, exit=None).stdout
        assert "postgresql://me:<hidden>@db/x" in shown
        assert "hunter" not in shown


@pytest.mark.parametrize(
    "spec",
    [
        {"connection": "mysql://me:p@s3cr3t@db/x"},
        {"connection": "host=db password=s3cr3t"},
        {"url": "https://api.example.com/?page=1&api_key=s3cr3t"},
        {"url": "https://hooks.slack.com/services/T0/B0/s3cr3t"},
        {"headers": {"Authorization": "Basic s3cr3t", "X-Api-Key": "s3cr3t"}},
        {"smtp_password": "s3cr3t", "token": "s3cr3t", "env": {"PGPASSWORD": "s3cr3t"}},
        {"command": "PGPASSWORD='a s3cr3t' psql; tool --token s3cr3t"},
        {"command": "curl -u me:s3cr3t -H 'X: Bearer s3cr3t'"},
        {"args": ["--password", "s3cr3t"], "body": '{"token": "s3cr3t"}'},
        {"env": {"CREDENTIALS": '{"key": "s3cr3t"}', "DB_PASSWORD": "$s3cr3t"}},
        {"params": {"api_token": {"default": "s3cr3t"}}},
        {"notify": [{"url": "https://chat.example.com/hook/s3cr3t"}, "tgram://s3cr3t/1"]},
    ],
)
def test_credentials_are_hidden(spec):
    assert "s3cr3t" not in str(redact(spec))


def test_references_and_ordinary_values_are_not_hidden():
    spec = {
        "token": "${secret:API}",
        "headers": {"Authorization": "Bearer ${TOKEN}"},
        "connection": "postgresql://${secret:USER}:${secret:PW}@db:5432/x",
        "url": "https://example.com:8443/users/ada@example.com",
        "command": "tool --max-tokens 5 --token $TOKEN --bypass=on",
        "entities": {"token": ["btc", "eth"]},
        "key_file": "id_rsa",
    }
    assert redact(spec) == spec


def test_against_a_git_ref_needs_no_state(piply):
    piply.write("app/piply.yaml", "include: m\n")
    piply.write("app/m/a.yaml", pipeline("a") + pipeline("same") + pipeline("gone"))
    piply.write("app/m/broken.yaml", deployment("mended", "absent"))
    commit(piply.root, "First")
    piply.write("app/m/a.yaml", pipeline("a", "date") + pipeline("same"))
    piply.write("app/m/broken.yaml", pipeline("mended"))
    piply.write("new/b.yaml", pipeline("b"))
    status = git(piply.root, "status", "--short", "--ignored")

    found = piply.json("diff", "-f", "app/piply.yaml", "-f", "new", "--against", "HEAD", exit=1)
    assert {effect["resource"]: effect["action"] for effect in found["changes"]} == {
        "pipeline/a": "configured",
        "pipeline/b": "created",
        "pipeline/gone": "pruned",
        "pipeline/mended": "created",
    }
    assert "app/m/broken.yaml has mistakes" in found["warnings"][0]
    assert git(piply.root, "status", "--short", "--ignored") == status
    commit(piply.root, "Second")
    piply("diff", "--against", "HEAD", cwd=piply.root / "app")
