"""The first commands that anyone types."""

import os
import pty
import re
import subprocess
import termios

import pytest

from piply import __version__
from tests.driver import eventually, manifest, shell


def test_init_writes_a_project_that_works_and_never_overwrites(piply):
    piply("init")
    assert piply("list", "-o", "name").stdout == "pipeline/extract_flow\n"
    assert not piply.state.exists()

    assert "success" in piply("run", "extract_flow", "--param", "orders=2").stdout
    assert "2 orders worth 30" in piply("logs", "extract_flow").stdout
    assert piply("apply", "-f", "manifests/").stdout == "pipeline/extract_flow unchanged\n"
    assert "nothing was written" in piply("init", exit=1).stderr


def test_printed_names_can_be_passed_back(piply):
    piply("init")
    pipeline = piply("list", "-o", "name").stdout.strip()
    run = piply("run", pipeline, "-p", "orders=2", "-o", "name").stdout.strip()

    assert piply("runs", pipeline, "-o", "name").stdout == f"{run}\n"
    assert "2 orders" in piply("logs", run).stdout
    assert "run_results.json" in piply("artifacts", run).stdout
    assert re.search(r"^Took: +[\d.]+m?s$", piply("describe", run).stdout, re.MULTILINE)
    assert "every 15m" in piply("describe", "extract_flow").stdout


def test_habits_from_other_tools_get_advice(piply):
    crons = {"a": "@reboot", "b": "CRON_TZ=UTC 0 1 * * *", "c": "0 1 * * * /bin/load"}
    text = "".join(manifest(name, schedule=cron, tasks={"t": shell("true")}) for name, cron in crons.items())
    text += manifest("d", tasks={"t": shell("true", needs="u", retry=2)})

    errors = piply("validate", "-f", "-", input=text, exit=1).stderr

    for advice in ("systemd", "goes in `timezone`", "goes in a task", "'depends_on'?", "keys are attempts"):
        assert advice in errors


def test_a_controller_says_when_it_deploys_nothing(piply):
    piply.write("m/a.yaml", "kind: [")
    try:
        assert "m/a.yaml:" in piply("start", "-f", "m", "--detach", "--only", "controller").stderr
        piply("stop")
        assert "No longer following m" in piply("start", "--detach", "--only", "controller").stderr
        assert "without -f or --git" in piply("status").stdout
    finally:
        piply("stop")


def test_a_table_keeps_within_the_terminal(piply):
    piply.write(f"{'long-' * 10}/a.yaml", manifest("flow", tasks={"t": shell("true")}))
    piply("apply", "-f", "long-" * 10)
    piply("pause", "flow", "--reason", "word " * 40)
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))

    for command in ("events", "history"):
        piply.spawn(command, stdout=theirs).wait()

    shown = os.read(ours, 1 << 16).decode()
    os.close(ours)
    os.close(theirs)
    assert shown.count("word") == 40
    assert max(map(len, shown.splitlines())) <= 80


def test_a_broken_config_blocks_only_what_applies_it(piply):
    piply("init")
    piply("run", "extract_flow")
    piply.write("piply.yaml", "pipelines: [")

    assert "piply.yaml:" in piply("run", "extract_flow", exit=1).stderr
    for command in (["pause", "extract_flow"], ["logs", "extract_flow"], ["stop"], ["runs"], ["list"]):
        piply(*command)


def test_detached_controller_starts_answers_and_stops(piply):
    piply("init")
    try:
        assert "http://127.0.0.1:" in piply("start", "--detach", "--port", "0").stdout
        assert "already running" in piply("start", "--detach", "--port", "0", exit=1).stderr
        assert eventually(lambda: piply.json("status")["pipelines"]) == 1
    finally:
        assert "Stopped" in piply("stop").stdout


@pytest.mark.parametrize(
    ("arguments", "exit", "words"),
    [
        (["--version"], 0, __version__),
        (["rnus"], 2, "Did you mean 'runs'"),
        (["rnu"], 2, "Did you mean 'run'"),
        (["help"], 2, "Did you mean '--help'"),
        (["apply", "manifests"], 2, "Did you mean -f PATH?"),
        (["run", "flow", "day=1"], 2, "Did you mean --param"),
        (["run", "flow", "-c", "piply.yaml", "--server", "127.0.0.1:1"], 2, "not sent to a server"),
        (["logs", "flow"], 1, "has no runs yet"),
        (["wait", "--for", "commit=HEAD"], 2, "commit=SHA"),
        (["explain", "tasks.retry"], 0, "backoff"),
        (["run", "folw"], 1, "Did you mean 'flow'"),
        (["run", "flow"], 1, "--param day="),
        (["run", "flow", "--param", "day"], 2, "NAME=VALUE"),
        (["run", "flow", "--param", "day=1", "--tenant", "\udcff"], 1, "not valid Unicode"),
        (["logs", "nothing"], 1, "no run"),
        (["list", "-l", "a=("], 1, "label selector"),
        (["runs", "--limit", "9" * 30], 1, "too large"),
        (["start", "--ref", "main"], 2, "--git"),
    ],
)
def test_mistakes_get_a_plain_message(piply, arguments, exit, words):
    piply.apply(manifest("flow", tasks={"say": shell("echo {day}")}))

    result = piply(*arguments, exit=exit)

    assert words in (result.stderr if exit else result.stdout)
    assert piply.json("runs") == []


def test_label_selectors(piply):
    labels = {"a": {"team": "billing", "tier": "1"}, "b": {"team": "ops"}, "c": None}
    piply.apply(*(manifest(name, labels=labels[name], tasks={"t": shell("true")}) for name in labels))
    expected = {
        "team=billing": "a",
        "team!=billing": "bc",
        "team in (ops, billing),tier==1": "a",
        "team notin (ops)": "ac",
        "!team": "c",
        "team, !tier": "b",
    }

    found = {each: "".join(row["id"] for row in piply.json("list", "-l", each)) for each in expected}

    assert found == expected


def test_progress_is_live_on_a_terminal_and_plain_in_a_pipe(piply):
    piply.apply(manifest("flow", tasks={"nap": shell("sleep 0.3")}))
    assert "\x1b" not in piply("run", "flow").stderr

    screen, terminal = pty.openpty()
    command = piply.spawn("run", "flow", stderr=terminal, env={"TERM": "xterm"})
    os.close(terminal)
    shown = subprocess.run(["cat"], stdin=screen, capture_output=True).stdout.decode()
    os.close(screen)

    assert command.wait() == 0
    assert "\x1b[?25l" in shown
    assert re.search(r"success.*nap", shown)
