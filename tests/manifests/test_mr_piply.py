"""The single-file form, with the spellings that only mr-piply has."""

import pytest

from tests.manifests.reading import problems, read, specs


def test_one_file_declares_every_kind():
    resources, _ = read("""
        version: "1"
        title: Shop
        pipelines:
          plain: {}
        pipeline_templates:
          base: {}
        pipeline_deployments:
          acme: {pipeline_template: base, tenant_id: 007}
    """)
    assert [(each.kind, each.name, each.line, each.spec) for each in resources] == [
        ("Workspace", "workspace", 1, {"title": "Shop"}),
        ("Pipeline", "plain", 4, {}),
        ("PipelineTemplate", "base", 6, {}),
        ("PipelineDeployment", "acme", 8, {"template": "base", "tenant": "007"}),
    ]


def test_a_file_that_only_includes_declares_no_workspace():
    assert specs("version: 1\ninclude: manifests") == {}


def test_a_root_key_may_be_there_for_its_anchors_unless_it_looks_mistyped():
    uses = "pipelines: {p: {<<: *a}}"
    assert list(specs(f"common: {{a: &a {{title: T}}}}\n{uses}").values()) == [{"title": "T"}]
    assert "Did you mean 'variables'" in str(problems(f"varaibles: &a {{title: T}}\n{uses}"))
    assert "unknown key 'common'" in str(problems("common: {a: &a 1, b: *a}\npipelines: {}"))


PIPELINES = [
    ("name: Nightly", "title: Nightly"),
    ("schedule: false, retry: '', sensors: false", ""),
    ("retry: {count: 2, delay: 5}", "retry: {attempts: 2, delay_seconds: 5}"),
    ("execution: sequential", "max_parallel_tasks: 1"),
    ("execution: parallel", ""),
    ("max_parallel_tasks: sequential", "max_parallel_tasks: 1"),
    ("execution: 3", "max_parallel_tasks: 3"),
    ("execution: {mode: parallel, workers: 3}", "max_parallel_tasks: 3"),
    ("execution: sequential, max_parallel_tasks: 2", "max_parallel_tasks: 2"),
    ("script: a.py, args: [1], working_dir: w", "tasks: {main: {path: a.py, args: [1], cwd: w}}"),
    ("entrypoint: {path: a.py, env: {A: b}}", "tasks: {main: {path: a.py, env: {A: b}}}"),
    ("entities: {e: {values: [a]}}", "entities: {e: [a]}"),
    ("entities: {e: {a: Alpha}}", "entities: {e: {a: {e: Alpha}}}"),
    ("entities: {e: [{id: a, name: Al}, b]}", "entities: {e: {a: {id: a, name: Al, e: Al}, b: {e: b}}}"),
    (
        "sensors: [{id: s, type: sql_sensor, path: a.db}, {type: api_sensor, endpoint: u}]",
        "sensors: {s: {type: sql_sensor, database: a.db}, sensor_2: {type: api_sensor, url: u}}",
    ),
    (
        "sensors: {s: {type: sql_sensor, connection_id: c}}",
        "sensors: {s: {type: sql_sensor, connection_ref: c}}",
    ),
]
TASKS = [
    ("name: A, script: a.py, method: f", "title: A, path: a.py, function: f"),
    ("type: python_call, callable: 'a.py::f'", "type: python, path: a.py, function: f"),
    ("type: cli, command: x, shell: true", "type: cli, command: x"),
    ("fail_if_upstream_failed: true", "on_upstream_failure: fail"),
    ("continue_if_upstream_failed: yes, fail_if_upstream_failed: no", "on_upstream_failure: continue"),
    ("entities: {}", "entities: false"),
    (
        "type: api, token: '${secret.T}', url: $BASE/a?$top=1",
        "type: api, token: '${secret:T}', url: '${BASE}/a?$top=1'",
    ),
]


@pytest.mark.parametrize(
    ("old", "new"),
    [*PIPELINES, *((f"tasks: {{a: {{{old}}}}}", f"tasks: {{a: {{{new}}}}}") for old, new in TASKS)],
)
def test_an_old_spelling_means_the_same_as_the_new(old, new):
    manifest = f"{{apiVersion: piply/v1, kind: Pipeline, metadata: {{name: p}}, spec: {{{new}}}}}"
    assert specs(f"jobs: {{p: {{{old}}}}}") == specs(manifest)


def test_a_command_keeps_its_dollars():
    assert specs("pipelines: {p: {tasks: {a: {type: cli, command: echo $HOME}}}}")["p"]["tasks"]["a"] == {
        "type": "cli",
        "command": "echo $HOME",
    }


@pytest.mark.parametrize(
    ("written", "backends"),
    [
        ("{type: dotenv, file: s.env}", [{"backend": "file", "path": "s.env"}]),
        (
            "{prefix: S_, path: s.json}",
            [{"backend": "env", "prefix": "S_"}, {"backend": "file", "path": "s.json"}],
        ),
        ("[{backend: environment, keys: {a: A}}]", [{"backend": "env", "keys": {"a": "A"}}]),
        ("{token: '${TOKEN}'}", [{"backend": "env", "keys": {"token": "TOKEN"}}]),
    ],
)
def test_secret_backends(written, backends):
    assert specs(f"version: 1\nsecrets: {written}")["workspace"]["secrets"] == backends


def test_a_literal_secret_is_refused_without_being_shown():
    (problem,) = problems("version: 1\nsecrets: {values: {token: hunter2}}")
    assert "`backend: file`" in problem
    assert "hunter2" not in problem


def test_connections():
    written = "{a: {dsn: 'sqlite:///a'}, b: {env: URL}, c: {secret: DSN}, d: {ref: a}, e: '@b'}"
    assert specs(f"version: 1\nconnections: {written}")["workspace"]["connections"] == {
        "a": "sqlite:///a",
        "b": "${URL}",
        "c": "${secret:DSN}",
        "d": "sqlite:///a",
        "e": "${URL}",
    }


def test_references_that_only_mr_piply_spelled():
    found = specs("""
        variables: {batch: b1, data: $DATA/in, home: ~/etl, last: "awk '{print $NF}'"}
        pipeline_templates:
          t:
            entities: {currency: [$USD]}
            tasks:
              command: {path: ~/a.py, args: [$batch, $ROOT, ~/in, $other, 5$US], python: ""}
              load: {type: cli, command: load $tenant $currency x$batch \\$batch $HOME ~/in}
        pipeline_deployments:
          d: {template: t, tenant: acme}
        pipelines:
          p: {tasks: {a: {type: cli, command: echo $tenant}}}
    """)
    assert list(found["workspace"]["variables"].values()) == [
        "b1",
        "${DATA}/in",
        "${HOME}/etl",
        "awk '{print $NF}'",
    ]
    assert found["t"]["entities"] == {"currency": ["$USD"]}
    assert found["t"]["tasks"] == {
        "command": {"path": "~/a.py", "args": ["${batch}", "${ROOT}", "${HOME}/in", "$other", "5$US"]},
        "load": {"type": "cli", "command": r"load ${tenant} ${currency} x${batch} \$batch $HOME ~/in"},
    }
    assert found["p"]["tasks"]["a"]["command"] == "echo $tenant"


def test_a_deployments_schedule_keeps_the_templates_time_zone():
    found = specs("""
        pipeline_templates:
          t: {schedule: {cron: 0 2 * * *, timezone: Asia/Tokyo, catchup: all}}
        pipeline_deployments:
          later: {template: t, schedule: {every: 1h}}
          elsewhere: {template: t, schedule: {timezone: UTC}}
          text: {template: t, schedule: 0 4 * * *}
    """)
    assert [found[name]["schedule"] for name in ("later", "elsewhere", "text")] == [
        {"every": 3600, "timezone": "Asia/Tokyo"},
        {"cron": "0 2 * * *", "timezone": "UTC"},
        {"cron": "0 4 * * *"},
    ]


def test_the_environment_can_name_the_workspace_and_the_time_zone(piply):
    piply.write(".env", "WHERE=first\nZONE=Asia/Tokyo\n")
    for folder in ("first", "second"):
        piply.write(f"{folder}/name", folder)
    piply.write(
        "piply.yaml",
        """
        workspace: ${WHERE}
        timezone: $ZONE
        pipelines: {p: {schedule: 0 2 * * *, tasks: {a: {type: cli, command: cat name}}}}
        """,
    )
    assert piply.output(piply.run("p"), "a") == "first"
    assert piply.json("upcoming", "p")[0].endswith("T02:00:00+09:00")
    assert piply.output(piply.run("p", env={"WHERE": "second"}), "a") == "second"
    assert piply("-V").stdout == piply("--version").stdout
