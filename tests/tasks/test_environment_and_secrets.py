import json
from urllib.parse import quote

import pytest

from tests.driver import manifest, shell

SHOW = 'python -c "import json, os; print(json.dumps(dict(os.environ)))"'


def test_layers_of_the_environment(piply, run_tasks):
    (piply.root / ".env").write_bytes(
        b"\xef\xbb\xbfexport A=dotenv\r\nB=dotenv\r\nC=dotenv\r\nD=dotenv\r\n\r\n# note\r\n"
        b"QUOTED='two words' # note\r\nDOLLAR=pa$$w${A}rd\r\nPIPLY_READ_TOKEN=reader-token\r\n"
    )
    piply.write("acme.env", "C=file\nD=file\n")
    run = run_tasks(
        {"show": shell(SHOW, env={"D": "task", "SEEN": "${A} ${B} ${C}"})},
        "--tenant=acme",
        env_file="{tenant}.env",
        workspace={"secrets": {"backend": "env", "prefix": "VAULT_", "keys": ["LISTED"]}},
        env={"B": "owner", "C": "owner", "VAULT_X": "s", "LISTED": "s", "PIPLY_API_TOKEN": "writer-token"},
    )
    seen = json.loads(run.output("show"))
    assert [seen[name] for name in "ABCD"] == ["dotenv", "owner", "file", "task"]
    assert (seen["SEEN"], seen["QUOTED"], seen["DOLLAR"]) == ("dotenv owner file", "two words", "pa$$w${A}rd")
    assert (seen["PIPLY_RUN_ID"], seen["PIPLY_TASK_ID"]) == (run.id, "show")
    assert not {"VAULT_X", "LISTED", "PIPLY_API_TOKEN", "PIPLY_READ_TOKEN"} & seen.keys()


def test_files_are_read_again_as_each_task_starts(piply, run_tasks):
    piply.write(".env", "STAGE=one\n")
    run = run_tasks(
        {
            "first": shell("echo $STAGE; echo STAGE=two > .env"),
            "second": shell("echo $STAGE; printf 'A=1\\n\\nKEY=\"hunter2\\n' > .env", "first"),
            "third": shell("true", "second"),
        }
    )
    assert (run.output("first"), run.output("second")) == ("one", "two")
    assert run.failure("third").endswith(".env:3: expected NAME=value. Check this line's quotes.")


def test_where_each_kind_of_task_runs(piply, run_tasks):
    piply.write("bin/tool", '#!/bin/sh\necho "$(pwd -P) $# $1"\n').chmod(0o755)
    piply.write("bin/plain", "true\n")
    piply.write("bin/code.py", "import os\nwhere = lambda: os.getcwd()\nprint(where())\n")
    run = run_tasks(
        {
            "command": shell("pwd -P"),
            "program": {"type": "cli", "path": "bin/tool", "args": ["a b"]},
            "script": {"path": "bin/code.py", "cwd": "."},
            "function": {"path": "bin/code.py", "function": "where"},
            "bash": shell("echo $((2 ** 3)) {a,b}", shell="bash"),
            "no_folder": shell("true", cwd="missing"),
            "not_executable": {"type": "cli", "path": "bin/plain"},
        }
    )
    root = str(piply.root.resolve())
    assert [run.output(task) for task in ("command", "script", "function")] == [root] * 3
    assert (run.output("program"), run.output("bash")) == (f"{root}/bin 1 a b", "8 a b")
    assert "missing does not exist" in run.failure("no_folder")
    assert "chmod +x" in run.failure("not_executable")


def test_each_backend_gives_its_secrets_as_typed(piply, run_tasks):
    piply.write("s.env", "DOTENV='from dotenv'\nBOTH=earlier\n")
    piply.write("s.json", '{"JSON": 1.10, "BOTH": "later"}')
    piply.write("s.yaml", "YAML: 007\n")
    piply.write("vault/MANAGED", "from command\n")
    backends = [
        {"backend": "command", "command": "cat vault/{name}"},
        {"backend": "env", "prefix": "APP_", "keys": {"RENAMED": "OTHER"}},
        *({"backend": "file", "path": f"s.{kind}"} for kind in ("env", "json", "yaml")),
    ]
    expected = {"DOTENV": "from dotenv", "BOTH": "later", "JSON": "1.10", "YAML": "007"}
    expected |= {"MANAGED": "from command", "PREFIXED": "by prefix", "RENAMED": "by key"}
    words = " ".join(f"${{secret:{name}}}" for name in expected)
    run = run_tasks(
        {"all": shell(f"printf '%s\\n' {words} | tee seen"), "missing": shell("echo ${secret:ABSENT}")},
        workspace={"secrets": backends},
        env={"APP_PREFIXED": "by prefix", "OTHER": "by key"},
    )
    assert piply.read("seen").splitlines() == list(expected.values())
    assert run.output("all").split() == ["***"] * len(expected)
    assert "secret ABSENT is not set. The secrets command exited with 1: cat:" in run.failure("missing")


@pytest.mark.parametrize(
    ("backend", "advice"),
    [
        ({"backend": "env", "prefix": "APP_"}, "Looked in the variable APP_TOKN. Did you mean 'TOKEN'?"),
        ({"backend": "file", "path": "absent.env"}, "absent.env does not exist"),
        ({"backend": "file", "path": "broken.json"}, "broken.json:1: invalid JSON"),
        ({"backend": "command", "command": "exec sleep 60", "timeout": "50ms"}, "no answer in 0.05 s"),
    ],
)
def test_a_missing_secret_fails_only_the_task_that_uses_it(piply, run_tasks, backend, advice):
    piply.write("broken.json", '{"TOKN": ')
    tasks = {"uses": shell("echo ${secret:TOKN}"), "other": shell("echo fine")}
    run = run_tasks(tasks, workspace={"secrets": backend}, env={"APP_TOKEN": "value"})
    assert advice in run.failure("uses")
    assert run.output("other") == "fine"


def test_a_secret_appears_nowhere(piply, http, smtp, sshd):
    canary, password = "canary/Zq7 'x\"&é+end", "canary-in-dotenv"
    secret = "${secret:BIRD}"
    piply.write("secrets.json", json.dumps({"BIRD": canary}))
    piply.write(".env", f"DB_PASSWORD={password}\nDB_URL=postgresql://me:canary-in-url@127.0.0.1/db\n")
    piply.write(
        "leaky.py",
        """
        import os, sys, time, urllib.parse

        def raises(value):
            os.write(1, value[:5].encode())
            time.sleep(0.05)
            print(value[5:], urllib.parse.quote_plus(value), repr(value), os.environ["DB_URL"])
            raise KeyError(value)
        """,
    )
    http.replies["/echo"] = lambda request: (200, request.path + request.body.decode())
    http.replies["/refuse"] = lambda request: (403, request.path)
    ssh = {key: getattr(sshd, key) for key in ("host", "port", "user", "key_file", "ssh_binary")}
    mail = {"smtp_host": "127.0.0.1", "smtp_port": smtp.plain, "to": "ops@example.com"}
    tasks = {
        "cli": shell(f"echo {secret} $DB_PASSWORD; cat secrets.json; echo {secret} >&2; exit 1"),
        "unasked": shell("cat secrets.json .env"),
        "function": {"call": "leaky:raises", "args": [secret]},
        "api": {"type": "webhook", "url": f"{http.url}/echo?key={secret}", "body": {"key": secret}},
        "api_error": {"type": "api", "url": f"{http.url}/refuse?key={secret}"},
        "email": {"type": "email", **mail, "subject": secret},
        "ssh": {"type": "ssh", **ssh, "command": f"echo {secret}"},
        "sql": {"type": "sql", "connection": "db", "query": f"SELECT {secret} AS value"},
        "sql_error": {"type": "sql", "connection": "db", "query": f"SELECT json_extract('1', {secret})"},
        "unstarted": shell("true", cwd=secret),
    }
    workspace = manifest("shared", "Workspace", secrets={"backend": "file", "path": "secrets.json"})
    piply.apply(workspace, manifest("flow", variables={"key": secret}, tasks=tasks))
    controller = piply.start()
    run = controller.finished(controller.post("/api/pipelines/flow/run")["id"])
    succeeded = [task["id"] for task in run["tasks"] if task["status"] == "success"]
    assert sorted(succeeded) == ["api", "email", "sql", "ssh", "unasked"]
    assert any(quote(canary, safe="") in request.path for request in http.requests)

    paths = ["/api/status", "/api/pipelines/flow", "/api/runs", f"/api/runs/{run['id']}/logs"]
    paths += [f"/api/runs/{run['id']}/tasks/{task}/output" for task in succeeded]
    shown = [json.dumps(run), *(json.dumps(controller.get(path)) for path in paths)]
    shown += [piply("logs", run["id"]).stdout, controller.log.read_text()]
    assert "***" in shown[-2]
    assert [text for text in shown if "canary" in text] == []
    stored = [path for path in piply.state.rglob("*") if path.is_file()]
    assert [path for path in stored if b"canary" in path.read_bytes()] == []


def test_a_password_in_a_variable_never_reaches_a_context_file(piply, run_tasks):
    piply.write(".env", "DB_PASSWORD=canary\nSTAGE=test\n")
    piply.write("code.py", "def length(context):\n    return len(context['login'])\n")
    run = run_tasks(
        {"process": shell('cp "$PIPLY_CONTEXT_FILE" seen.json'), "function": {"call": "code.py:length"}},
        variables={"login": "me:${DB_PASSWORD}", "stage": "${STAGE}", "padding": "x" * 60_000},
    )
    assert "canary" not in piply.read("seen.json")
    assert json.loads(piply.read("seen.json"))["stage"] == "test"
    assert run.output("function") == len("me:canary")
