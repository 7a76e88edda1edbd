import json
import os
import resource
import signal
import sys

import pytest

from piply.supervisor import marks
from piply.supervisor.protocol import Command, Context
from tests.driver import eventually, is_alive
from tests.supervisor.owner import WAIT_FOR_GO, pid_of, sh, value

ESCAPE = """
import os, signal, time
if os.fork() == 0:
    os.setsid()
    if os.fork() == 0:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        os.closerange(0, 3)
        with open("escaped", "w") as file:
            file.write(str(os.getpid()))
        time.sleep(120)
    os._exit(0)
time.sleep(120)
"""
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's /proc or /dev/full")


def test_output_is_stdout_without_its_last_newline_and_the_log_has_both_streams(owner):
    ended = owner.run(sh(r"printf 'a\377\n\n'; echo warning >&2"))
    assert (value(ended), ended.exit_code) == ("a\udcff\n", 0)
    assert sorted(owner.log(ended.key).split()) == ["a\udcff", "warning"]


def test_a_silent_task_leaves_no_files_and_neither_does_its_supervisor(owner):
    assert value(owner.run(sh("cat"))) == ""
    owner.supervisor.close()
    eventually(lambda: not pid_of(owner.supervisor.id))
    assert [path.name for path in owner.state.rglob("*")] == ["supervisors"]


def test_each_failure_has_a_plain_reason(owner):
    for name, text, mode in [("plain", "", 0o644), ("bare", "echo", 0o755), ("lost", "#!/no/sh\n", 0o755)]:
        (owner.root / name).write_text(text)
        (owner.root / name).chmod(mode)
    cases = [
        (sh("echo no >&2; exit 3"), {}, "exited with code 3"),
        (sh("echo refused >&2; exit 255", explain=True), {}, "exited with code 255: refused"),
        (sh("ulimit -c 0; kill -SEGV $$"), {}, "killed by SIGSEGV"),
        (sh("kill -PIPE $$"), {}, "killed by SIGPIPE"),
        (sh("sleep 60"), {"timeout": 0.05}, "timed out after 50ms"),
        (sh("true"), {"env": {"PATH": "/nowhere"}}, "program not found: sh"),
        (sh("true"), {"cwd": "/nowhere"}, "the folder /nowhere does not exist"),
        (sh("\0"), {}, "could not start: embedded null byte"),
        (sh("x" * 3_000_000), {}, "could not start: its arguments or environment are too large"),
        (Command(["./plain"]), {}, "./plain is not executable"),
        (Command(["./bare"]), {}, "could not start: ./bare is not a program"),
        (Command(["./lost"]), {}, "the interpreter on the #! line of ./lost was not found"),
    ]
    exits = owner.wait(*(owner.start(action, **options) for action, options, _ in cases))
    for ended, (_, _, reason) in zip(exits, cases, strict=True):
        assert (ended.status, ended.reason[: len(reason)]) == ("failed", reason)


def test_output_is_cut_past_one_megabyte(owner):
    whole, cut = (owner.run(sh(f"head -c {size} /dev/zero; echo")) for size in (2**20, 2**20 + 1))
    assert (len(value(whole)), whole.output.cut) == (2**20, False)
    assert (len(value(cut)), cut.output.cut) == (4000, True)
    assert len(owner.log(cut.key)) == 2**20 + 2


def test_stdin_arrives_whole_and_stays_open(owner):
    script = "import select, os; n = 0\nwhile n < 500000: n += len(os.read(0, 9999))\n"
    script += "print(select.select([0], [], [], 0.1)[0])"
    assert value(owner.run(Command([sys.executable, "-c", script], stdin="x" * 500_000))) == "[]"
    assert owner.run(sh("true", stdin="x" * 500_000)).status == "success"


def test_a_large_context_comes_in_a_private_file_that_is_removed(owner):
    assert value(owner.run(sh('echo "$PIPLY_CONTEXT_JSON"'), context=Context('{"a": 1}'))) == '{"a": 1}'
    large = Context(json.dumps("x" * 60_000))
    script = 'f=$PIPLY_CONTEXT_FILE; echo "$f"; wc -c <"$f"; ls -l "$f"; echo "[$PIPLY_CONTEXT_JSON]"'
    ended = owner.run(sh(script), context=large, env={"PIPLY_CONTEXT_JSON": "inherited"})
    path, size, listing, inline = value(ended).splitlines()
    assert (int(size), listing[:10], inline) == (60_002, "-rw-------", "[]")
    assert not os.path.exists(path)


def test_logs_are_live_and_masked_across_writes_and_streams(owner):
    script = f"printf 'is hunt'; echo noise >&2; {WAIT_FOR_GO}; echo er22"
    key = owner.start(sh(script), secrets=["hunter22"])
    eventually(lambda: "is " in owner.log(key) and "noise" in owner.log(key))
    (owner.root / "go").touch()
    assert value(owner.wait(key)[0]) == "is ***"
    assert not any(b"hunt" in path.read_bytes() for path in owner.state.rglob("*") if path.is_file())


@linux_only
def test_a_full_disk_costs_only_the_log(owner):
    (owner.state / "runs/run").mkdir(parents=True)
    (owner.state / "runs/run/0.1.log").symlink_to("/dev/full")
    ended = owner.run(sh("seq 100000"))
    assert value(ended).endswith("100000")
    assert "No space left" in ended.details["log_error"]


def test_cancel_ends_a_descendant_that_left_the_session_and_ignores_sigterm(owner):
    bystander = owner.start(sh(WAIT_FOR_GO))
    key = owner.start(Command([sys.executable, "-c", ESCAPE]), grace=0.1)
    escaped = owner.pid("escaped")
    owner.supervisor.cancel(key)
    assert owner.wait(key)[0].status == "cancelled"
    assert not is_alive(escaped)
    (owner.root / "go").touch()
    assert owner.wait(bystander)[0].status == "success"


def test_ps_finds_a_task_by_its_environment_and_its_children_by_descent(owner):
    owner.start(sh("env -i sleep 60 & echo $! >child; echo $$ >parent; wait"), env={"PIPLY_MARK": "7"})
    mark = 7 if sys.platform == "linux" else marks.of(owner.supervisor.id, owner.keys[0])
    expected = {owner.pid("parent"), owner.pid("child")}
    assert expected <= set(marks.find_with_ps({mark})[mark])


def test_a_cancelled_task_may_tidy_up(owner):
    key = owner.start(sh(f"trap 'sleep 0.1; echo tidied; exit' TERM; echo $$ >pid; {WAIT_FOR_GO}"), grace=60)
    owner.pid("pid")
    owner.supervisor.cancel(key)
    assert owner.wait(key)[0].status == "cancelled"
    assert "tidied" in owner.log(key)


def test_a_daemon_outlives_a_success_but_not_a_failure(owner):
    kept = int(value(owner.run(sh("sleep 120 & echo $!"))))
    assert is_alive(kept)
    os.kill(kept, signal.SIGKILL)
    assert owner.run(sh("sleep 120 & echo $! >pid; exit 1")).reason == "exited with code 1"
    assert not is_alive(owner.pid("pid"))


@linux_only
def test_tasks_get_three_descriptors_and_the_owners_limit(owner):
    listed, limit = value(owner.run(sh("ls -m /proc/$$/fd; ulimit -n"))).splitlines()
    assert (listed, int(limit)) == ("0, 1, 2", resource.getrlimit(resource.RLIMIT_NOFILE)[0])


@linux_only
def test_descriptors_and_the_journal_do_not_grow(owner):
    call = owner.script("def f(): return 'x' * 20000")

    def batch():
        actions = [call("f"), call("missing"), sh("echo a"), Command(["missing"])] * 15
        owner.wait(*map(owner.start, actions))
        owner.run(sh("true"))
        return len(os.listdir(f"/proc/{pid_of(owner.supervisor.id)}/fd"))

    counts = [batch() for _ in range(3)]
    assert max(counts) < 12 + 3 * 9
    assert next(owner.state.glob("supervisors/*/journal")).stat().st_size < 400_000
