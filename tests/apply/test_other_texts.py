"""Placeholders outside a task's own keys are checked when they are applied, too."""

from tests.driver import manifest, shell


def test_sql_files_notify_and_env_file(piply):
    piply.write("typo.sql", "SELECT {tennant} -- {comment}\n")
    piply.write("jinja.sql", "SELECT '{{ ds }}'\n")
    piply.write("pasted.sql", "SELECT 1;\nSELECT\u00a02\n")
    files = ("typo", "jinja", "pasted")
    tasks = {name: {"type": "sql", "connection": "sqlite:///a", "path": f"{name}.sql"} for name in files}
    queries = manifest("q", schedule="@daily", variables={"tenant": "a"}, tasks=tasks)
    other = {"schedule": "@daily", "env_file": "{stage}.env", "notify": "https://example.com/{run_id}"}
    piply.write("m.yaml", queries + manifest("n", **other, tasks={"a": shell("true")}))
    errors = piply("apply", "-f", "m.yaml", exit=1).stderr.splitlines()[1:]
    causes = [
        "m.yaml:14: in typo.sql: nothing defines {tennant}, and its schedule could start",
        "m.yaml:18: in jinja.sql: {{ ds }} is not a placeholder",
        "m.yaml:22: pasted.sql:2: there is a no-break",
        "m.yaml:30: nothing defines {stage}",
        "m.yaml:31: `notify` has no value for {run_id}",
    ]
    assert [error[: len(cause)] for error, cause in zip(errors, causes, strict=True)] == causes

    for name in files:
        piply.write(f"{name}.sql", "SELECT {tenant}, '{ds}'\n")
    piply.apply(queries)
    piply.write("typo.sql", "SELECT {day}\n")
    assert "nothing defines {day}" in piply("apply", "-f", "pipelines.yaml", exit=1).stderr
