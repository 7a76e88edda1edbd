"""`piply validate`, as a person meets it."""

import re

from tests.driver import manifest, shell


def places(result):
    return re.findall(r"^(\S+:\d+): ", result.stderr, re.MULTILINE)


def test_all_mistakes_of_a_folder_come_together(piply):
    piply.write(
        "m/a.yaml",
        """\
        apiVersion: piply/v1
        kind: Pipeline
        metadata: {name: a}
        spec:
          tasks:
            one: {type: cli, comand: x}
            two: {type: cli, command: x, timeout: soon}
            three: {type: cli, command: x, depends_on: twoo}
            four: {type: clii, command: x}
        """,
    )
    piply.write(
        "m/b.yaml",
        """\
        pipelines:
          b:
            tasks: [x]
          c:
            tasks:
              one: {type: cli}
        """,
    )
    piply.write("m/workspace.yaml", manifest("w", "Workspace"))
    piply.write("m/compose.yaml", "services: {}")
    result = piply("validate", "-f", "m", exit=1)
    assert places(result) == [
        *(f"m/a.yaml:{n}" for n in (6, 7, 8, 9)),
        "m/b.yaml:3",
        "m/b.yaml:6",
        "m/compose.yaml:1",
    ]
    assert re.findall(r"Did you mean '(\w+)'", result.stderr) == ["command", "two", "cli"]


def test_names_in_any_script_under_an_ascii_locale(piply):
    text = manifest("報告", tasks={"größe": shell("true", "grösse")}, entities={"city": ["Zürich"]})
    (piply.root / "città.yaml").write_bytes(text.replace("\n", "\r\n").encode("utf-16"))
    result = piply("validate", "-f", ".", exit=1, env={"LC_ALL": "C"})
    assert places(result) == ["città.yaml:12"]
    assert "'größe'" in result.stderr


def test_the_keys_of_plugins_are_checked_like_any_other(piply):
    piply.write(
        "site/shout.py",
        """\
        from pydantic import BaseModel

        class Options(BaseModel):
            message: str
            times: int = 1
        """,
    )
    piply.write("site/shout-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: shout\nVersion: 1\n")
    groups = (
        f"[piply.{group}]\nshout = shout\nbroken = absent\n" for group in ("tasks", "sensors", "secrets")
    )
    piply.write("site/shout-1.dist-info/entry_points.txt", "".join(groups))
    piply.write(
        "m/a.yaml",
        """\
        pipelines:
          a:
            variables: {n: 2}
            tasks:
              good: {type: shout, message: 1.10, times: "{n}", timeout: 5}
              typo: {type: shout, message: hi, tims: 2}
              wrong: {type: shout, message: hi, times: often}
              lacking: {type: shout}
              near: {type: shuot}
              unloadable: {type: broken}
            sensors:
              s: {type: shout, message: hi, times: [1]}
        """,
    )
    piply.write("m/b.yaml", "version: 1\nsecrets: {backend: shout, message: hi, tims: 2}\n")
    result = piply("validate", "-f", "m/a.yaml", exit=1, env={"PYTHONPATH": "site"})
    assert places(result) == [f"m/a.yaml:{line}" for line in (6, 7, 8, 9, 10, 12)]
    for words in (
        "mean 'times'",
        "times must be",
        "'message' is missing",
        "mean 'shout'",
        "cannot be imported",
    ):
        assert words in result.stderr
    result = piply("validate", "-f", "m/b.yaml", exit=1, env={"PYTHONPATH": "site"})
    assert places(result) == ["m/b.yaml:2"]
    assert "mean 'times'" in result.stderr
