"""Any text, passed as a parameter, comes back from every type of task as it went in."""

import json
from urllib.parse import parse_qs, urlsplit

from hypothesis import HealthCheck, Phase, example, given, settings
from hypothesis import strategies as st

from tests.driver import manifest, shell
from tests.tasks.conftest import Outcome

SYNTAX = [*"'\"\\`$;&|*?%#!~ \t\r\n{}()<>", "$(id)", "${HOME}", "{v0}", "--", "%s", ":a", "=?utf-8?q?a?="]
characters = st.characters(exclude_categories=["Cs"], exclude_characters="\0")
texts = st.lists(st.sampled_from(SYNTAX) | characters, max_size=30).map("".join)
COUNT = 8
NAMES = [f"v{index}" for index in range(COUNT)]
HOLES = [f"{{{name}}}" for name in NAMES]
QUOTINGS = {"bare": "%s", "single": "'%s'", "double": '"%s"'}


def test_text_survives_every_type_and_quoting(piply, http, smtp, sshd, postgres):
    piply.write("echo.py", "import json, sys\nsame = lambda *v: list(v)\nprint(json.dumps(sys.argv[1:]))\n")
    ssh = {key: getattr(sshd, key) for key in ("host", "port", "user", "key_file", "ssh_binary")}
    printed = " ".join(quoting % hole for quoting in QUOTINGS.values() for hole in HOLES)
    printf = f"printf '%s\\0' {printed}"
    select = "SELECT " + ", ".join(f"{hole} AS a{i}, '{hole}' AS b{i}" for i, hole in enumerate(HOLES))
    query = "&".join(f"v={hole}" for hole in HOLES)
    mail = {"smtp_host": "127.0.0.1", "smtp_port": smtp.plain, "to": "ops@example.com"}
    tasks = {
        "cli": shell(printf),
        "ssh": {"type": "ssh", **ssh, "command": printf},
        "env": shell("printf '%s\\0' " + " ".join(f'"$E{i}"' for i in range(COUNT))),
        "script": {"path": "echo.py", "args": HOLES},
        "function": {"call": "echo:same", "args": HOLES},
        "mapping": {"type": "webhook", "url": f"{http.url}/query?{query}", "body": HOLES},
        "json_text": {"type": "webhook", "url": http.url, "body": json.dumps(HOLES)},
        "sqlite": {"type": "sql", "connection": "db", "query": select},
        "postgres": {"type": "sql", "connection": postgres.url, "query": select},
        "email": {"type": "email", **mail, "subject": "<{v0}>", "body": "|".join([*HOLES, ""])},
    }
    piply.apply(manifest("flow", env={f"E{i}": hole for i, hole in enumerate(HOLES)}, tasks=tasks))

    @settings(
        max_examples=3, phases=[Phase.explicit, Phase.generate], suppress_health_check=list(HealthCheck)
    )
    @given(st.lists(texts, min_size=COUNT, max_size=COUNT))
    @example(["=?utf-8?q?a?= é", "".join(SYNTAX), "", "-n", "a\n", " ' OR 1=1 --", "\\", "007"])
    def check(values):
        http.requests.clear()
        run = Outcome(piply, piply.run("flow", *map("--param={}={}".format, NAMES, values), exit=None))
        for task in ("cli", "ssh"):
            assert run.output(task).split("\0")[:-1] == values * len(QUOTINGS), task
        assert run.output("env").split("\0")[:-1] == run.output("function") == values
        for task in ("script", "mapping", "json_text"):
            assert json.loads(run.output(task)) == values, task
        url = next(request.path for request in http.requests if request.path.startswith("/query"))
        assert parse_qs(urlsplit(url).query, keep_blank_values=True)["v"] == values
        for task in ("sqlite", "postgres"):
            assert list(run.output(task)[0].values()) == [value for value in values for _ in "ab"], task
        assert smtp.messages[-1].get_content().rpartition("|")[0] == "|".join(values)
        assert smtp.messages[-1]["Subject"] == " ".join(f"<{values[0]}>".splitlines())

    check()
