"""What the reader makes of each way to write a value."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from piply.manifest.units import format_duration, parse_duration
from tests.manifests.reading import document, read, spec, specs

AS_TYPED = ["007", "NO", "1.10", "12:30", "2026-05-26", "0x1F", "1_000", "True", "1e3", ".nan"]


def test_text_stays_as_typed():
    values = ", ".join(AS_TYPED)
    pairs = ", ".join(f"v{index}: {value}" for index, value in enumerate(AS_TYPED))
    pipeline = spec(f"""
        variables: {{{pairs}}}
        entities: {{code: [{values}]}}
        tasks:
          007: {{path: a.py, args: [{values}], env: {{{pairs}}}}}
    """)
    task = pipeline["tasks"]["007"]
    assert list(pipeline["variables"].values()) == list(task["env"].values()) == AS_TYPED
    assert pipeline["entities"]["code"] == task["args"] == AS_TYPED


def test_a_function_gets_the_types_of_json():
    task = spec("""
        tasks:
          a: {call: m:f, args: [5, "5", 1.10, true, null, 007, NO, 2026-05-26], kwargs: {x: {y: [1, '2']}}}
    """)["tasks"]["a"]
    assert json.dumps(task["args"]) == '[5, "5", 1.1, true, null, "007", "NO", "2026-05-26"]'
    assert task["kwargs"] == {"x": {"y": [1, "2"]}}
    assert type(task["args"][1]) is type(task["kwargs"]["x"]["y"][1]) is str


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("schedule: '@daily'", {"schedule": {"cron": "@daily"}}),
        ("schedule: {interval_seconds: 90, catchup: ALL}", {"schedule": {"every": 90, "catchup": "all"}}),
        ("tags: nightly", {"tags": ["nightly"]}),
        ("tags:", {}),
        ("env_file: .env", {"env_file": [".env"]}),
        ("timeout: 1h30m", {"timeout": 5400}),
        ("enabled: yes\npaused: 'false'", {"enabled": True, "paused": False}),
        ("priority: critical", {"priority": 5}),
        ("priority: '**'", {"priority": 2}),
        (
            "notify: [https://a, {url: b, format: Slack}]",
            {"notify": [{"url": "https://a"}, {"url": "b", "format": "slack"}]},
        ),
        ("params: {day: , n: {default: 010}}", {"params": {"day": {}, "n": {"default": "010"}}}),
        (
            "python: {requirements: r.txt, version: 3.10}",
            {"python": {"requirements": "r.txt", "version": "3.10"}},
        ),
        (
            "entities: {t: {a: {db: 01, priority: high}, b: }}",
            {"entities": {"t": {"a": {"db": "01", "priority": 1}, "b": {}}}},
        ),
        ("entities: {t: a, u: []}", {"entities": {"t": ["a"], "u": []}}),
    ],
)
def test_pipeline_shorthands(written, expected):
    assert spec(written) == expected


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("a***: {}", {"priority": 3}),
        ("a***: {priority: low}", {"priority": -1}),
        ("a: {type: CLI, depends_on: b**}", {"type": "cli", "depends_on": ["b"]}),
        ("a: {call: pkg.mod:fn}", {"module": "pkg.mod", "function": "fn"}),
        ("a: {call: pkg.mod.fn}", {"module": "pkg.mod", "function": "fn"}),
        ("a: {call: jobs/etl.py::fn}", {"path": "jobs/etl.py", "function": "fn"}),
        ("a: {entities: false}", {"entities": False}),
        ("a: {entities: tenant}", {"entities": ["tenant"]}),
        (
            "a: {type: api, method: post, expected_status: 202}",
            {"type": "api", "method": "POST", "expected_status": [202]},
        ),
        (
            "a: {type: api, body: {n: 1}, headers: {x-key: 1}}",
            {"type": "api", "body": {"n": 1}, "headers": {"x-key": "1"}},
        ),
        ("a: {products: [out.csv, {table: t}]}", {"products": ["out.csv", {"table": "t"}]}),
        ("a: {type: plugged, count: 5, rate: 1.10}", {"type": "plugged", "count": 5, "rate": "1.10"}),
    ],
)
def test_task_shorthands(written, expected):
    assert spec(f"tasks:\n  {written}")["tasks"] == {"a": expected}


def test_a_deployment_is_partial_and_keeps_its_nulls():
    deployment = spec(
        """
        template: t
        schedule: null
        variables: {gone: null}
        python: {version: 3.12}
        tasks:
          old: null
          load: {command: x, function: null, retry: {attempts: null}}
          call: {call: "m:f"}
        sensors: {inbox: {settle: 5}}
        """,
        "PipelineDeployment",
    )
    assert deployment == {
        "template": "t",
        "schedule": None,
        "variables": {"gone": None},
        "python": {"version": "3.12"},
        "tasks": {
            "old": None,
            "load": {"command": "x", "function": None, "retry": {"attempts": None}},
            "call": {"path": None, "module": "m", "function": "f"},
        },
        "sensors": {"inbox": {"settle": 5}},
    }


def test_anchors_merge_keys_and_free_keys():
    tasks = spec("""
        x-shell: &shell {type: cli, command: first, timeout: 1m}
        x-slow: &slow {timeout: 1h, pool: big}
        tasks:
          x-base: &base {<<: [*shell, *slow]}
          z: {command: own, <<: *base, x-note: anything}
          a: *shell
    """)["tasks"]
    assert list(tasks) == ["z", "a"]
    assert tasks["z"] == {"type": "cli", "command": "own", "timeout": 60, "pool": "big"}


def test_each_document_of_a_file_knows_its_line():
    text = f"# notes\n---\n{document('tags: a')}---\n---\n{document('title: x', 'Workspace')}"
    assert [(resource.kind, resource.line) for resource in read(text)[0]] == [
        ("Pipeline", 3),
        ("Workspace", 10),
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_files_as_editors_save_them(encoding, newline):
    text = document(
        "entities: {città: [Zürich, 東京]}\ntasks:\n  हिन्दी:\n    type: cli\n    command: |\n      a\n      b"
    )
    assert specs(text.replace("\n", newline).encode(encoding))["etl"] == {
        "entities": {"città": ["Zürich", "東京"]},
        "tasks": {"हिन्दी": {"type": "cli", "command": "a\nb\n"}},
    }


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("30", 30),
        ("0.5", 0.5),
        ("500ms", 0.5),
        ("5M", 300),
        ("1h 30m", 5400),
        ("1.5d", 129_600),
        ("2w", 1_209_600),
    ],
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "m", "-1", "nan", "inf", "1e9", "5 minutes", "1h30", "٣", "999999999w"])
def test_what_is_no_duration(text):
    with pytest.raises(ValueError, match=r"not a duration|limit"):
        parse_duration(text)


@given(st.integers(0, 10**12))
def test_a_formatted_duration_reads_back(milliseconds):
    assert parse_duration(format_duration(milliseconds / 1000)) == pytest.approx(
        milliseconds / 1000, abs=1e-4
    )
