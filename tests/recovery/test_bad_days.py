"""When the machine lets piply down, it says so, loses nothing, and carries on once the cause is gone."""

import os
import resource
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager, suppress

import pytest

from piply.store import settings
from tests.driver import (
    as_ordinary_user,
    by_task,
    eventually,
    gate,
    is_alive,
    manifest,
    shell,
    suspend,
    under,
)
from tests.recovery.running import start_flow

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux sets another process's limits")


def ulimit(options):
    return ["sh", "-c", f'ulimit {options} && exec "$@"', "sh"]


@contextmanager
def limited(pids, which, soft):
    before = {pid: resource.prlimit(pid, which) for pid in pids}
    for pid, (_, hard) in before.items():
        resource.prlimit(pid, which, (soft, hard))
    yield
    for pid, limits in before.items():
        with suppress(ProcessLookupError):
            resource.prlimit(pid, which, limits)


def sql(piply, script):
    with closing(sqlite3.connect(piply.state / "state.db", timeout=60)) as db:
        db.executescript(script)


@pytest.fixture
def full_disk(piply):
    """Gives a wrapper for commands. Where no small disk can be mounted, a limit on file sizes stands in."""
    piply.state.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", piply.state]
    is_mounted = os.geteuid() == 0 and subprocess.run(mount, capture_output=True).returncode == 0

    @contextmanager
    def fill(*pids):
        if not is_mounted:
            with limited(pids, resource.RLIMIT_FSIZE, 4096):
                yield ulimit("-f 8")
            return
        # The write-ahead log would go on in the room that it already has.
        sql(piply, "PRAGMA wal_checkpoint(TRUNCATE)")
        with suppress(OSError):
            (piply.state / "ballast").write_bytes(bytes(8 << 20))
        yield []
        (piply.state / "ballast").unlink()

    yield fill
    if is_mounted:
        subprocess.run(["umount", "--lazy", piply.state], check=True)


@on_linux
@pytest.mark.parametrize("restarts", [False, True])
def test_a_full_disk_delays_the_record_of_a_task_and_loses_none_of_it(piply, full_disk, flow, restarts):
    controller, *_ = start_flow(piply)

    with full_disk(controller.process.pid, int(piply.read("supervisor"))) as hindered:
        piply.write("long.open", "")
        eventually(lambda: "nothing was lost" in controller.log.read_text())
        refused = under(piply, hindered, "run", "quick")
        assert (refused.returncode, "disk" in refused.stderr) == (1, True)
        assert not piply.read("next")
        if restarts:
            controller.kill()

    assert flow(piply.start() if restarts else controller)
    assert eventually(lambda: piply.json("status")["healthy"])
    assert [run["pipeline_id"] for run in piply.json("runs")] == ["flow"]


@on_linux
def test_a_log_says_where_a_full_disk_left_a_gap(piply, full_disk):
    piply.apply(manifest("flow", tasks={"a": shell(f"echo $PPID > supervisor; {gate('a')}; seq 9999")}))
    controller = piply.start()
    controller.post("/api/pipelines/flow/run")
    pid = piply.reached("a")

    with full_disk(int(piply.read("supervisor"))):
        piply.write("a.open", "")
        eventually(lambda: not is_alive(pid))
        eventually(lambda: any(piply.state.glob("runs/*/*.log")) or any(piply.state.glob("supervisors/*/j*")))

    run = by_task(controller.finished("flow"))
    assert run["status"] == "success"
    assert "part of the log is missing" in run["tasks"]["a"]["reason"]
    assert piply.output(run, "a").endswith("9999")


@on_linux
def test_a_full_disk_refuses_each_command_plainly(piply, full_disk, flow):
    piply.write("pipelines.yaml", manifest("other", tasks={"a": shell("true")}))

    with full_disk() as hindered:
        for arguments in (["apply", "-f", "pipelines.yaml"], ["run", "quick"], ["start", "--port", "0"]):
            refused = under(piply, hindered, *arguments)
            assert (refused.returncode, "disk" in refused.stderr) == (1, True), refused.stderr

    assert piply.json("runs") == []
    assert piply.run("quick")["status"] == "success"


def test_a_read_only_state_folder_refuses_each_command_plainly(piply, flow):
    ordinary = as_ordinary_user()
    assert under(piply, ordinary, "run", "quick").returncode == 0
    eventually(lambda: not any(piply.state.glob("supervisors/*")))
    subprocess.run(["chmod", "-R", "a-w", piply.state], check=True)

    for arguments in (["pause", "quick"], ["run", "quick"], ["start", "--port", "0"]):
        refused = under(piply, ordinary, *arguments)
        assert (refused.returncode, "writable" in refused.stderr) == (1, True), refused.stderr

    subprocess.run(["chmod", "-R", "u+w", piply.state], check=True)
    assert under(piply, ordinary, "run", "quick").returncode == 0
    assert len(piply.json("runs")) == 2


@pytest.mark.parametrize("theirs", [".gitignore", "runs/notes.txt"])
def test_a_folder_that_has_another_use_is_not_taken_for_the_state(piply, flow, theirs):
    folder = piply.root / "work"
    piply.write(f"work/{theirs}", "mine")
    folder.chmod(0o755)

    assert "folder of its own" in piply("apply", "-f", "pipelines.yaml", "--state", "work", exit=1).stderr

    assert (piply.read(f"work/{theirs}"), len(os.listdir(folder))) == ("mine", 1)
    assert folder.stat().st_mode & 0o777 == 0o755
    piply.write("volume/lost+found/x", "")
    piply.write("volume/controller.log", "")
    piply("apply", "-f", "pipelines.yaml", "--state", "volume")


@pytest.mark.parametrize("lost", ["", "state.db", "locks"])
@pytest.mark.parametrize("owner", ["start", "run"])
def test_an_owner_stops_when_its_state_is_deleted(piply, flow, owner, lost):
    process = piply.spawn(*(["start", "--port", "0"] if owner == "start" else ["run", "flow"]))
    if owner == "start":
        piply("run", "flow", "--detach")
    pid = piply.reached("long")

    (piply.state / lost).rename(piply.root / "bin")

    assert process.wait(60) == 1
    assert "was deleted or replaced" in process.stderr.read()
    assert is_alive(pid)
    if lost == "locks":
        assert flow(piply.start())


@pytest.mark.parametrize("damage", ["emptied", "overwritten", "cut short"])
def test_a_damaged_database_is_named_left_alone_and_can_be_restored(piply, flow, damage):
    piply("run", "quick")
    piply("backup", "saved.tar.gz")
    database = piply.state / "state.db"
    sound = database.read_bytes()
    damaged = {"emptied": b"", "overwritten": b"?" * len(sound), "cut short": sound[: len(sound) // 2]}[
        damage
    ]
    database.write_bytes(damaged)

    for arguments in (["runs"], ["apply", "-f", "pipelines.yaml"], ["start", "--port", "0"]):
        assert "piply restore" in piply(*arguments, exit=1).stderr

    assert database.read_bytes() == damaged
    piply("restore", "saved.tar.gz")
    assert piply("logs", "quick").stdout.endswith("done\n")


def test_a_state_from_a_newer_piply_is_left_untouched_even_by_a_running_controller(piply, flow):
    controller, *_ = start_flow(piply)
    known = (project := piply.project()).db.value("PRAGMA user_version")
    project.close()

    sql(piply, "PRAGMA user_version = 999")
    piply.write("long.open", "")

    eventually(lambda: "newer piply" in controller.log.read_text())
    for arguments in (["runs"], ["apply", "-f", "pipelines.yaml"], ["run", "quick"]):
        assert "upgrade piply" in piply(*arguments, exit=1).stderr
    assert not piply.read("next")
    sql(piply, f"PRAGMA user_version = {known}")
    assert flow(controller)


@pytest.mark.parametrize("options", [[], ["--detach"]])
def test_a_port_in_use_is_named_and_nothing_starts(piply, flow, options):
    piply("run", "quick", "--detach")

    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        message = piply("start", "--port", port, *options, exit=1).stderr

    assert str(port) in message
    assert "--port" in message
    assert piply.json("runs")[0]["status"] == "queued"
    assert piply.start().finished("quick")["status"] == "success"


def test_a_task_that_floods_its_output_starves_no_other_and_can_be_cancelled(piply):
    flood = "echo $$ > flood.pid; while [ -e flood.pid ]; do head -c 200000 /dev/zero; sleep 0.01; done"
    burst = r"head -c 30000000 /dev/zero; echo; seq 9999 | tr '\n' '\r'; echo; echo the end; exit 1"
    piply.apply(manifest("flood", tasks={"a": shell(flood)}), manifest("burst", tasks={"a": shell(burst)}))
    controller = piply.start()
    controller.post("/api/pipelines/flood/run")
    pid = piply.reached("flood")

    told = piply("run", "burst", exit=1).stderr
    piply("cancel", "flood")

    assert len(told) < 3000
    assert told.endswith("    | 9999\n    | the end\n")
    assert not is_alive(pid)
    shutil.rmtree(piply.state / "runs")


@pytest.mark.parametrize("kind", ["cli", "python"])
def test_a_daemon_that_a_successful_task_forks_lives_on_and_holds_nothing_up(piply, kind):
    piply.write(
        "daemon.py",
        """\
        import os, time

        def fork():
            if not os.fork():
                os.setsid()
                with open("daemon.pid", "w") as file:
                    file.write(str(os.getpid()))
                while os.path.exists("daemon.pid"):
                    time.sleep(0.02)
                os._exit(0)
            return "forked"
        """,
    )
    forks = {
        "cli": shell("python -c 'import daemon; print(daemon.fork())'"),
        "python": {"path": "daemon.py", "function": "fork"},
    }
    piply.apply(manifest("flow", tasks={"a": forks[kind]}))

    assert piply.output(piply.run("flow"), "a") == "forked"

    pid = piply.reached("daemon")
    assert eventually(lambda: not any(piply.state.glob("supervisors/*")))
    assert is_alive(pid)


def test_too_few_descriptors_fail_a_command_or_its_tasks_in_plain_words(piply):
    tasks = {f"t{number}": shell("sleep 0.2") for number in range(20)}
    piply.apply(manifest("wide", max_parallel_tasks=20, tasks=tasks))

    for limit in (6, 8, 10, 12, 14, 16, 24):
        starved = under(piply, ulimit(f"-n {limit}"), "run", "wide")
        assert starved.returncode == 1
        assert "open files" in starved.stderr.lower(), f"{limit}: {starved.stderr}"

    assert under(piply, ulimit("-Sn 24"), "run", "wide").returncode == 0


@on_linux
@pytest.mark.parametrize("supervisor_dies", [False, True])
def test_a_controller_that_runs_out_of_descriptors_carries_on_later(piply, flow, supervisor_dies):
    controller, *_ = start_flow(piply)

    with limited([controller.process.pid], resource.RLIMIT_NOFILE, 3):
        piply.write("long.open", "")
        eventually(lambda: any(piply.state.glob("supervisors/*/journal")))
        if supervisor_dies:
            os.kill(int(piply.read("supervisor")), signal.SIGKILL)
        eventually(lambda: "Too many open files" in controller.log.read_text())

    assert flow(controller)
    assert eventually(lambda: piply.json("status")["healthy"])


def test_fifty_commands_at_once_beside_a_busy_controller(piply):
    chain = {f"t{n}": shell("true", *[f"t{n - 1}"] * (n > 0)) for n in range(200)}
    piply.apply(
        manifest("busy", schedule={"every": "1s"}, tasks=chain),
        manifest("quick", max_concurrent_runs=5, tasks={"a": shell("echo x >> starts")}),
    )
    controller = piply.start()
    eventually(lambda: piply.json("runs"))
    kinds = [["run", "quick"], ["pause", "quick"], ["runs"], ["status"], ["apply", "-f", "pipelines.yaml"]]

    commands = [piply.spawn(*arguments) for arguments in kinds * 10]

    said = [command.communicate()[1] for command in commands]
    assert [command.returncode for command in commands] == [0] * 50, said
    assert piply.read("starts") == "x\n" * 10
    assert "locked" not in "".join(said) + controller.log.read_text()


def test_commands_that_race_to_create_the_state_all_succeed(piply):
    piply.write("piply.yaml", manifest("quick", tasks={"a": shell("mkdir alone; rmdir alone")}))

    commands = [piply.spawn("run", "quick") for _ in range(8)]

    said = [command.communicate()[1] for command in commands]
    assert [command.returncode for command in commands] == [0] * 8, said
    assert len(piply.json("history")) == 1


def test_a_suspended_controller_is_named_by_what_waits_for_it(piply, flow):
    controller, *_ = start_flow(piply)
    project = piply.project()
    with project.db.transaction():  # so that it is not stopped in the middle of a write
        suspend(controller.process)
        beat = settings.get(project.db, settings.HEARTBEAT)
        settings.put(project.db, settings.HEARTBEAT, {**beat, "time": beat["time"] - 60})

    waiting = piply.spawn("run", "quick")
    assert any("does not respond" in line for line in waiting.stderr)
    assert "NOT RESPONDING" in piply("status", exit=None).stdout
    assert f"kill -9 {controller.process.pid}" in piply("stop", exit=1).stderr

    controller.process.send_signal(signal.SIGCONT)
    assert (controller.process.wait(), waiting.wait()) == (0, 0)
    assert flow(piply.start())


WRITER = """\
import os, signal, sys
from piply.operations.project import Project
from piply.store.folder import StateFolder

project = Project(StateFolder(".piply"))
with project.db.transaction():
    os.kill(os.getpid(), getattr(signal, sys.argv[1]))
"""


@pytest.mark.parametrize("how", ["SIGTSTP", "SIGSTOP"])
def test_a_suspended_writer_holds_up_no_one_or_is_named(piply, flow, how):
    writer = subprocess.Popen([sys.executable, "-c", WRITER, how], cwd=piply.root, process_group=0)
    piply.processes.append(writer)
    os.waitpid(writer.pid, os.WUNTRACED)

    command = piply.spawn("pause", "quick")

    if how == "SIGSTOP":  # unlike Ctrl-Z, it cannot be put off
        assert piply.json("runs") == []
        assert (f"pid {writer.pid}" if sys.platform == "linux" else "Waiting") in command.stderr.readline()
        writer.send_signal(signal.SIGCONT)
    assert command.wait(60) == 0


def test_a_suspended_supervisor_only_delays_its_tasks(piply, flow):
    controller, *_ = start_flow(piply)
    supervisor = int(piply.read("supervisor"))

    os.kill(supervisor, signal.SIGSTOP)
    try:
        piply.write("long.open", "")
        controller.kill()
        heir = piply.start()
        assert piply.run("quick")["status"] == "success"
        assert heir.get("/api/runs/flow")["status"] == "running"
    finally:
        os.kill(supervisor, signal.SIGCONT)

    assert flow(heir)


def test_the_project_folder_can_move_even_while_a_task_runs(piply):
    first = shell(f"{gate('long')}; echo made")
    second = shell("test -e ready && echo {outputs.long} {project_root} > next", "long")
    piply.apply(manifest("flow", tasks={"long": first, "next": second}))
    owner = piply.spawn("run", "flow")
    piply.reached("long")

    piply.root = piply.root.rename(piply.root.with_name("moved"))
    piply.state = piply.root / ".piply"
    assert owner.wait(60) == 1
    piply.write("long.open", "")
    assert piply.start().finished("flow")["status"] == "failed"
    piply.write("ready", "")
    piply("retry", "flow")

    assert piply.read("next") == f"made {piply.root}\n"
    assert "unchanged" in piply("apply", "-f", "pipelines.yaml").stdout
