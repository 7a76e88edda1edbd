"""Files as people save them: each gives what the clean file does, or a message with the cause and line."""

import unicodedata

import pytest

from piply.errors import InputError
from piply.tasks.valuefiles import ValueFiles
from tests.driver import manifest, shell
from tests.expansion.reading import faults
from tests.manifests.reading import document, problems, spec

ASCII_LOCALE = {"LC_ALL": "C", "LANG": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


def test_a_project_saved_elsewhere_runs_under_an_ascii_locale(piply):
    def save(name, text, encoding="utf-16"):
        piply.write(name, "").write_bytes(text.replace("\n", "\r\n").encode(encoding))

    tasks = {
        "requête": {"type": "sql", "connection": "sqlite:///a.db", "path": "q.sql"},
        "b": shell("echo {prénom} {नाम} $CITY ${secret:KEY} {outputs.requête.0.v} > ../seen", "requête"),
    }
    flow = manifest("café", variables={"prénom": "x", "नाम": "y"}, tasks=tasks)
    workspace = manifest("w", "Workspace", secrets={"backend": "file", "path": "../s.yaml"})
    save("m/données.yaml", unicodedata.normalize("NFD", workspace + flow), "utf-8-sig")
    save("m/q.sql", "SELECT\n'東京' AS v;\n")
    save("m/.piplyignore", "étranger.yaml\n")
    save(unicodedata.normalize("NFD", "m/étranger.yaml"), "services: {}\n")
    save(".env", 'export CITY="Zürich"\n')
    save("s.yaml", "KEY: clé\n")
    piply("apply", "-f", "m", env=ASCII_LOCALE)
    piply("run", "café", env=ASCII_LOCALE)
    assert piply.read("seen") == "x y Zürich clé 東京\n"


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        (".env", "A=1\nB=hunter2é\n".encode("cp1252"), ":2: this is not UTF-8"),
        (".env", "A=1\n\nB=“hunter2”\n", ":3: curly quotes"),
        (".env", "A=1\n\ufeffB=hunter2\n", ":2: there is a no-break or invisible space"),
        (".env", "LONG=1\nB=hunter2\0\n", ":2: text cannot hold a NUL"),
        ("s.yaml", "A: 1\nB: “hunter2”\n", ":2: curly quotes"),
        ("s.yaml", "A: 1\nA: hunter2\n", ":2: the key '...' appears twice"),
        ("s.yaml", "A: *hunter2\n", ":1: no anchor"),
        ("s.yaml", "A: {hunter2}\n", ":1: YAML reads {...} as a mapping"),
        ("s.yaml", "A: 1\n---\nB: hunter2\n", ":3: a second YAML document"),
        (
            "s.yaml",
            "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)),
            "32 MB",
        ),
        ("s.json", '{"A":' + "[" * 100_000, "nested deeper"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_file_of_values_is_refused_without_being_quoted(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(InputError) as refusal:
        ValueFiles().read(str(tmp_path / name))
    assert cause in str(refusal.value)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("task", "cause"),
    [
        (shell("load --name “a b”"), "curly quotes"),
        (shell("cd /data\nload\u00a0{ds}"), "in its line 2, there is a no-break"),
        (shell("echo {params.ds}"), "Write {ds}"),
        (shell("echo {!batch-id} {!params.ds} {params.other}"), None),
        (shell("echo {batch-id}"), "{batch-id} is not a placeholder"),
        ({"type": "sql", "connection": "a", "query": "SELECT “a”"}, "curly quotes"),
        (shell("echo 'a “b”' \"\u00a0\" it\u2019s {a-b} # “c”"), None),
        ({"type": "sql", "connection": "a", "query": "SELECT '“a”' -- \u00a0\n# “b”"}, None),
    ],
)
def test_what_only_looks_like_syntax(task, cause):
    found = faults(manifest("p", variables={"batch-id": "1"}, tasks={"a": task}))
    assert [cause in fault for fault in found] == ([True] if cause else [])


def test_a_comma_cannot_cut_a_value_short_unnoticed():
    for written in ("{columns: a,b}", "{columns: a, b}", "{columns: a,b }"):
        (problem,) = problems(document(f"template: t\nvariables: {written}", "PipelineDeployment"))
        assert problem.startswith("m.yaml:6: inside { }, a comma ends a value")
    kept = spec("template: t\nvariables: {a: x, b: , c: null}\nparams: {p, q}", "PipelineDeployment")
    assert kept["variables"] == {"a": "x", "b": None, "c": None}


def test_a_capital_in_type_is_one_mistake():
    (problem,) = problems(document("tasks: {a: {Type: CLI, command: x}}"))
    assert problem.endswith("unknown key 'Type'. Did you mean 'type'?")
