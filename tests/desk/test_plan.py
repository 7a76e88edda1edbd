"""`piply plan` and `piply report`."""

from tests.driver import manifest, shell

CONFIG = """
version: "1"
pipelines:
  p:
    variables: {out: "build-{region}"}
    tasks:
      slow: {type: cli, command: "echo {out} ${secret:KEY} {outputs.make}", depends_on: [make]}
      never: {type: cli, command: "true", run_if: "region == 'us'"}
      after: {type: cli, command: "true", depends_on: [never]}
      make***: {path: make.py, args: [one], products: [made]}
"""


def test_plan_says_what_run_then_does(piply):
    piply.write("piply.yaml", CONFIG + "secrets: {backend: env, keys: [KEY]}\n")
    piply.write("make.py", "LIMIT = 10\nopen('made', 'w')\n")
    piply.env["KEY"] = "very-secret-value"
    values = ("p", "--param", "region=eu")
    assert "--param region" in piply("plan", "p", exit=1).stderr

    tasks = piply.json("plan", *values)["tasks"]
    assert [(task["id"], task["action"], task["command"]) for task in tasks] == [
        ("make", "run", "python make.py one"),
        ("never", "skip", "true"),
        ("after", "skip", "true"),
        ("slow", "run", "echo build-eu ${secret:KEY} {outputs.make}"),
    ]
    assert tasks[0]["reasons"] == ["made does not exist"]
    assert sorted(path.name for path in piply.root.iterdir()) == ["make.py", "piply.yaml"]

    piply.run(*values)
    assert piply("plan", *values, "-o", "name").stdout == "slow\n"
    assert "it is forced" in piply("plan", *values, "--force").stdout
    piply.write("make.py", "LIMIT = 20\nopen('made', 'w')\n")
    piply.write("piply.yaml", piply.read("piply.yaml").replace("[one]", "[two]"))
    shown = piply("plan", *values).stdout
    for line in ("$ python make.py two", "`args` changed", "make.py changed", "-LIMIT = 10", "+LIMIT = 20"):
        assert line in shown


def test_a_report_holds_graph_status_and_source_as_text(piply):
    piply.write("steps.py", "import lib\ndef f(): return '</pre><script>```'\n")
    piply.write("lib.py", "URL = 'postgres://me:hunter2@db/x'\n")
    tasks = {"f": {"call": "steps.py:f"}, "boom": shell("echo {what} | false", "f")}
    piply.apply(manifest("p", title="<b>Sales</b> | all", tasks=tasks))
    piply.run("p", "--param", "what=1", exit=1)

    markdown = piply("report", "p").stdout
    for part in (
        r"# \<b\>Sales",
        "```mermaid\nflowchart",
        "| boom | failed |",
        "````py\nimport lib",
        "### lib.py",
    ):
        assert part in markdown
    page = piply("report", "p", "-o", "html", "--param", "what=2").stdout
    for part in ("<svg", "echo 2 | false", "run: it has no products", "&lt;/pre&gt;&lt;script&gt;"):
        assert part in page
    assert [each for each in ("<script", "<b>", "hunter2") if each in page] == []
    assert "hunter2" not in markdown
