"""Each mistake is named in plain words, at its line."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from piply.manifest import keys, reader
from piply.manifest.models.kinds import SINGLE_FILE
from piply.manifest.models.pipeline import DEPLOYMENT
from piply.manifest.models.task import TASK
from piply.manifest.resource import Document, Fault
from tests.manifests.reading import document, problems, read


def task(lines):
    """A manifest whose task's own keys start on line 8."""
    return document("tasks:\n  a:\n    type: cli\n" + "".join(f"    {line}\n" for line in lines.split("\n")))


MISTAKES = [
    (document("schedul: x"), 5, "unknown key 'schedul'. Did you mean 'schedule'?"),
    (document("schedul:"), 5, "Did you mean 'schedule'?"),
    (document("tenant: a"), 5, "a key of a PipelineDeployment"),
    (document("title: a\ntitle: b"), 6, "'title' appears twice"),
    (document("tasks:\n  a: {}\n  a**: {}"), 7, "declared twice"),
    (document("tasks:\n  a/b: {}"), 6, "cannot be a name"),
    (document("tasks:\n  a:"), 6, "has no value"),
    (document("tasks: [a]"), 5, "must be a mapping, not a list"),
    (document("tasks:\n  a:\n    Type: CLI"), 7, "Did you mean 'type'?"),
    (document("tasks:\n  a:\n    command: x"), 7, "`type: cli`"),
    (document("tasks:\n  a: {call: m:f, path: x.py}"), 6, "says the same as 'path'"),
    (document("tasks:\n  a:\n    call: m:f\n    kwargs:\n      n: .inf"), 9, "JSON has no number"),
    (document("tasks:\n  a:\n    call: m:f\n    args:\n    - 1\n    - 1e999"), 10, "JSON has no number"),
    (document("tasks:\n  a:\n    call: m:f\n    kwargs:\n      day: {ds}"), 9, 'as in "{ds}"'),
    (document("variables:\n  a:"), 6, "has no value"),
    (document("env:\n  A=1"), 5, "must be a mapping"),
    (document("enabled: maybe"), 5, "must be true or false"),
    (document("max_parallel_tasks: 0"), 5, "a whole number from 1"),
    (document("priority: hihg"), 5, "Did you mean 'high'?"),
    (document("schedule: {cron: x, every: 5}"), 5, "cannot go with 'cron'"),
    (document("schedule: {timezone: UTC}"), 5, "needs `cron` or `every`"),
    (document("schedule: * * * * *"), 5, "starts with '*' in quotes"),
    (document("schedule: */5 * * * *"), 5, "starts with '*' in quotes"),
    (document("schedule: @daily"), 5, "in quotes"),
    (document("tags: *nowhere"), 5, "no anchor &nowhere"),
    (document("tags: &loop [*loop]"), 5, "no anchor &loop"),
    (document("tags: [a") + "x: 1\n", 6, "from line 5"),
    (document("<<: text"), 5, "'<<' merges a mapping"),
    (document("title: x") + "tasks: {}\n", 6, "belongs under `spec`"),
    (document("title: x").replace("  title", "\ttitle"), 5, "tab"),
    (document("title: x").replace("  title", "\u00a0\u00a0title"), 5, "no-break"),
    (document("title:\u00a0x\ntags: a"), 5, "no-break"),
    (document("title: x").replace("Pipeline", "Pipline"), 2, "Did you mean 'Pipeline'?"),
    (document("title: x").replace("v1", "v2"), 1, "piply/v1"),
    (document("title: x").replace("name: etl", "name: .."), 3, "cannot be a name"),
    (document("title: x").replace("{name: etl}", "{}"), 3, "'name' is missing"),
    (document("tenant: x", "PipelineDeployment"), 4, "'template' is missing"),
    (document("template: t\ntasks: {a: {args: [0.50]}}", "PipelineDeployment"), 6, 'write "0.50"'),
    (document("secrets: {backend: file}", "Workspace"), 5, "'path' is missing"),
    (document("secrets: {backend: comand}", "Workspace"), 5, "Did you mean 'command'?"),
    (document("title: caf\xe9").encode("latin-1"), 5, "save it as plain UTF-8"),
    (task("command: \u201cecho hi\u201d"), 8, "curly quotes"),
    (task("command: echo\u00a0hi"), 8, "no-break"),
    (task("command: {tool} --fast"), 8, "whole value in quotes"),
    (task("command: {{ ds }}"), 8, "in quotes"),
    (task("args: [--day, ${DAY}]"), 8, "{braces} in quotes"),
    (task("command: echo note: done"), 8, "holds ': ' in quotes"),
    (task('command: "a b" c'), 8, "round the whole value"),
    (task('command: "grep \\d"'), 8, "single quotes"),
    (task("command: ! grep x"), 8, "starts with '!'"),
    (task("command: !!python/object/apply:os.getcwd []"), 8, "tags are not supported"),
    (task('command: "a\\0b"'), 8, "NUL"),
    (task('command: "\\ud800"'), 8, "escape"),
    (task("command: a\0b"), 8, "control characters"),
    (task("command: x\ntimeout: 0"), 9, "longer than zero"),
    (task("retry:\n  atempts: 2"), 9, "Did you mean 'attempts'?"),
    (task("args:\n- a\n- {b: c}"), 10, "must be text"),
    ("services: {db: {image: x}}\nversion: '3'\n", 1, ".piplyignore"),
    ("apiVersion: apps/v1\nkind: Deployment\n", 1, ".piplyignore"),
    ("- a\n", 1, ".piplyignore"),
    ("version: 1\npiplines: {}\n", 2, "Did you mean 'pipelines'?"),
]


@pytest.mark.parametrize(("text", "line", "words"), MISTAKES, ids=[words for *_, words in MISTAKES])
def test_a_mistake_is_named_at_its_line(text, line, words):
    (problem,) = problems(text)
    assert problem.startswith(f"m.yaml:{line}: ")
    assert words in problem


def test_an_alias_bomb_is_refused():
    levels = "".join(f"x-{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(30))
    (problem,) = problems(f"x-0: &a0 []\n{levels}")
    assert "32 MB" in problem


@pytest.mark.parametrize(
    "text",
    [
        "[" * 100_000,
        "- " * 100_000,
        "x-0: &a0 []\n" + "".join(f"x-{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(99)),
    ],
    ids=["flow", "block", "aliases"],
)
def test_deep_nesting_is_refused(text):
    (problem,) = problems(text)
    assert "64 levels" in problem


def test_a_mistake_that_aliases_multiply_is_not_listed_a_million_times():
    def hundred(value):
        return "{" + ", ".join(f"k{n}: {value}" for n in range(100)) + "}"

    text = f"x-t: &t {hundred(1)}\nx-p: &p {{tasks: {hundred('*t')}}}\npipelines: {hundred('*p')}"
    (problem,) = problems(text)
    assert "too many mistakes" in problem


def test_nesting_up_to_the_limit_is_read():
    assert problems("x-deep: " + "[" * 63 + "]" * 63) == []
    assert problems("x-deep: " + "[" * 64 + "]" * 64) != []


def test_a_stream_past_the_size_limit_is_refused():
    assert problems(b"#" * (32 * 2**20 + 1)) == ["m.yaml: a manifest file may hold 32 MB at most"]


@pytest.mark.parametrize(
    ("merged", "path", "words"),
    [
        ({"type": "cli"}, (), "needs 'command' or 'path'"),
        ({"type": "cli", "command": "x", "path": "y"}, ("path",), "cannot go with 'command'"),
        ({"type": "cli", "command": "x", "args": ["y"]}, ("args",), "needs 'path'"),
        ({"type": "cli", "command": "x", "url": "y"}, ("url",), "`type: api`"),
        ({"type": "cli", "comand": "x"}, ("comand",), "Did you mean 'command'?"),
        ({"module": "m"}, ("module",), "needs 'function'"),
        ({"type": "sql", "query": "x"}, (), "needs 'connection'"),
        ({"type": "clii"}, ("type",), "Did you mean 'cli'?"),
    ],
)
def test_a_merged_task_has_the_keys_of_its_type(merged, path, words):
    ((at, message),) = keys.task_faults(merged)
    assert at == path
    assert words in message


def test_a_sensor_needs_a_type():
    assert [path for path, _ in keys.sensor_faults({"path": "inbox"})] == [()]
    assert list(keys.sensor_faults({"type": "file_sensor", "path": "inbox", "folder": "."})) == []


def test_a_later_fault_finds_its_line_through_shorthands():
    text = b"""x-shared: &shared
  pool: big
jobs:
  etl:
    tasks:
      a**:
        <<: *shared
        depends_on: b
        callable: x.py::f
        tags:
        - one
        - two
"""
    (etl,), _ = read(text)
    paths = [("pool",), ("depends_on", 0), ("path",), ("tags", 1), ("unwritten", 3)]
    faults = [Fault(etl, ("tasks", "a", *path), "wrong") for path in paths]
    located = reader.locate(faults, {"m.yaml": Document("m.yaml", text)})
    assert [problem.line for problem in located] == [2, 8, 9, 12, 6]
    assert reader.locate(faults[:1], {})[0].line == 4


OLD_KEYS = ["execution", "entrypoint", "script", "jobs", "values", "mode", "id", "name", "backend", "ref"]
KEYS = st.sampled_from([*SINGLE_FILE.keys, *DEPLOYMENT.keys, *TASK.every_key(), *OLD_KEYS, "<<", "[key]"])
FLOW = st.recursive(
    st.sampled_from(["", "1", "cli", "false", '""', "m:f", "$HOME", "1.10"]),
    lambda inner: (
        st.lists(inner.filter(bool), max_size=2).map(lambda items: f"[{', '.join(items)}]")
        | st.dictionaries(KEYS, inner, max_size=3).map(
            lambda pairs: "{" + ", ".join(f"{key!r}: {value}" for key, value in pairs.items()) + "}"
        )
    ),
    max_leaves=6,
)
PLACES = [
    "version: 1\n%s: %s",
    "pipelines: {p: {%r: %s}}",
    "pipelines: {p: {tasks: {a: {%r: %s}}}}",
    "pipelines: {p: {sensors: [{%r: %s}]}}",
    "pipeline_deployments: {p: {template: t, tasks: {a: {%r: %s}}}}",
    "version: 1\nsecrets: {%r: %s}",
    "version: 1\nentities: {e: [{%r: %s}]}",
]


@settings(max_examples=300)
@given(st.sampled_from(PLACES), KEYS, FLOW)
def test_any_value_in_any_place_is_read_or_refused(place, key, value):
    _, found = read(place % (key, value))
    assert all(problem.line and problem.message for problem in found)
