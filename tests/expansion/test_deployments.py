import pytest

from piply.plan import checks, graph
from piply.plan.definition import digest, provenance, resolve
from tests.driver import manifest, shell
from tests.expansion.reading import definitions, deployment, pipeline, resources, template, workspace

SCRIPT = {"path": "a.py", "args": ["-v"]}
FUNCTION = {"path": "a.py", "function": "f", "kwargs": {"x": 1, "y": 2}}


def test_mappings_merge_lists_and_schedules_replace_and_null_removes():
    merged = definitions(
        template(
            tags=["a", "b"],
            timeout=5,
            variables={"kept": "1", "changed": "2", "gone": "3"},
            schedule={"cron": "0 2 * * *", "catchup": "all"},
            tasks={"one": shell("true"), "two": shell("true")},
        ),
        deployment(
            tags=["c"],
            timeout=None,
            variables={"changed": "two", "gone": None},
            schedule={"every": "5m"},
            tasks={"three": shell("true"), "two": None},
        ),
    )["d"]
    assert merged["tags"] == ["c"]
    assert "timeout" not in merged
    assert merged["variables"] == {"kept": "1", "changed": "two"}
    assert merged["schedule"] == {"every": 300, "timezone": "UTC"}
    assert list(merged["tasks"]) == ["one", "three"]


@pytest.mark.parametrize(
    ("before", "change", "after"),
    [
        (FUNCTION | {"timeout": 5}, shell("true"), shell("true", timeout=5)),
        (shell("true", shell="bash"), {"path": "a.sh"}, {"type": "cli", "path": "a.sh"}),
        (SCRIPT | {"type": "cli"}, {"command": "true"}, shell("true")),
        (FUNCTION, {"call": "m:g"}, {"module": "m", "function": "g", "kwargs": {"x": 1, "y": 2}}),
        ({"call": "m:g"}, {"path": "a.py"}, {"path": "a.py", "function": "g"}),
        (SCRIPT, {"path": "b.py"}, {"path": "b.py", "args": ["-v"]}),
        (FUNCTION, {"kwargs": {"x": None, "z": 3}}, FUNCTION | {"kwargs": {"y": 2, "z": 3}}),
        (SCRIPT, {"args": [5, True]}, {"path": "a.py", "args": ["5", "true"]}),
        (FUNCTION, {"kwargs": {"z": None}}, FUNCTION | {"kwargs": {"x": 1, "y": 2, "z": None}}),
        (FUNCTION, {"args": [5, True]}, FUNCTION | {"args": [5, True]}),
        ({"type": "api", "url": "http://a"}, {"type": "webhook"}, {"type": "webhook", "url": "http://a"}),
    ],
)
def test_changing_what_a_task_runs_drops_only_what_no_longer_applies(before, change, after):
    task = definitions(template(tasks={"a": before}), deployment(tasks={"a": change}))["d"]["tasks"]["a"]
    assert task == {"type": "python", "folder": ".", "dotenv": [], **after}


def test_one_deployment_never_leaks_into_another():
    merged = definitions(
        template(env={"A": "1"}, tasks={"a": shell("true")}),
        deployment("first", env={"A": "2"}),
        deployment("second"),
        deployment("third", tasks={"a": {"env": {"A": "3"}}}),
        deployment("fourth"),
    )
    assert [each["tasks"]["a"]["env"]["A"] for each in merged.values()] == ["2", "1", "3", "1"]


def test_titles_triggers_and_entities_follow_the_deployment():
    merged = definitions(
        workspace(entities={"r": ["x"], "unwanted": ["y"]}),
        template(
            title="{tenant} in {environment}",
            triggers_on_success=["{tenant}_next"],
            tasks={"a": shell("true", title="Get {r}")},
        ),
        deployment(tenant="acme", environment="prod", entities={"unwanted": None}),
    )["d"]
    assert (merged["title"], merged["triggers_on_success"]) == ("acme in prod", ["acme_next"])
    assert [(node.id, node.task["title"]) for node in graph.expand(merged)] == [("x.a", "Get x")]


def test_tasks_inherit_from_the_pipeline_and_the_workspace():
    merged = definitions(
        workspace(timezone="Asia/Tokyo", variables={"out": "/data"}, defaults={"env": {"A": "w", "B": "w"}}),
        manifest(
            "p",
            schedule="0 2 * * *",
            variables={"out": "{out}/daily"},
            env={"B": "p", "C": "p"},
            preload=["json"],
            tasks={"a": FUNCTION | {"env": {"C": "t"}}, "b": shell("true")},
        ),
    )["p"]
    assert merged["schedule"]["timezone"] == "Asia/Tokyo"
    assert merged["variables"] == {"out": "/data/daily"}
    assert merged["tasks"]["a"]["env"] == {"A": "w", "B": "p", "C": "t"}
    assert [task.get("preload") for task in merged["tasks"].values()] == [["json"], None]


def test_a_task_keeps_the_folder_that_declares_it_unless_there_is_a_workspace():
    files = {
        "base/t.yaml": template(env_file="t.env", on_finish="hooks.py:done", tasks={"a": SCRIPT}),
        "acme/d.yaml": deployment(tasks={"a": {"timeout": 1}, "b": SCRIPT}),
        "-": manifest("piped", tasks={"a": SCRIPT}),
    }
    merged = definitions(files=files)
    assert [task["folder"] for task in merged["d"]["tasks"].values()] == ["base", "acme"]
    assert merged["d"]["tasks"]["b"]["env_file"] == ["base/t.env"]
    assert merged["piped"]["tasks"]["a"]["folder"] == "."

    read = resources(files=files | {"conf/w.yaml": workspace(workspace="../code")})
    resolved = resolve(read)
    assert {path for path, _ in checks.scripts(read, resolved, ["d"])} == {
        "code",
        "code/a.py",
        "code/hooks.py",
    }
    assert resolved.definitions["d"]["tasks"]["a"]["dotenv"] == ["conf"]


def test_provenance_names_the_layer_that_wins():
    read = resources(
        workspace(variables={"a": "w", "b": "w", "c": "w"}),
        template(variables={"b": "t", "c": "t"}, params={"n": {"default": "1"}, "c": {"default": "1"}}),
        deployment(tenant="acme", environment="prod", variables={"c": "d"}),
    )
    assert {name: source.partition(" (")[0] for name, source in provenance(read, "d").items()} == {
        "a": "workspace/w",
        "b": "template/t",
        "n": "default in template/t",
        **dict.fromkeys(["c", "environment", "tenant", "tenant_id"], "deployment/d"),
    }


A, B, AFTER_A = shell("a"), shell("b"), shell("b", "a")


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ({"variables": {"x": "1", "y": "2"}}, {"variables": {"y": "2", "x": "1"}}, True),
        ({"tasks": {"a": A, "b": AFTER_A}}, {"tasks": {"b": AFTER_A, "a": A}}, True),
        ({"tasks": {"a*": A, "b": B}}, {"tasks": {"b": B, "a": A | {"priority": 1}}}, True),
        ({"tasks": {"a": A, "b": B}}, {"tasks": {"b": B, "a": A}}, False),
        ({"entities": {"x": ["1"], "y": ["2"]}}, {"entities": {"y": ["2"], "x": ["1"]}}, False),
        ({"entities": {"x": {"i": {}, "j": {}}}}, {"entities": {"x": {"j": {}, "i": {}}}}, False),
        ({"variables": {"x": "1"}}, {"variables": {"x": "2"}}, False),
    ],
)
def test_order_is_a_change_only_where_it_decides_ids_or_what_starts_first(one, other, same):
    first, second = (digest(pipeline(**{"tasks": {"a": A}, **spec})) for spec in (one, other))
    assert (first == second) is same


def test_the_workspaces_python_and_preload_reach_its_tasks():
    tasks = {"function": {"call": "a:b"}, "own": {"path": "a.py", "python": "mine"}}
    found = definitions(workspace(python="venv", preload="pandas"), manifest("p", tasks=tasks))["p"]["tasks"]
    assert [(task["python"], task.get("preload")) for task in found.values()] == [
        ("venv", ["pandas"]),
        ("mine", None),
    ]
