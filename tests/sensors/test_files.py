"""File sensors. That something did not fire is shown by a later file that does."""

import os
import shutil
import signal
from pathlib import Path

import pytest

from piply.operations import pauses
from piply.sensors.globs import Globs
from piply.sensors.settling import Settling
from piply.store.sensors import Stamp
from tests.driver import eventually, manifest, shell, suspend

INBOX = {"type": "file_sensor", "path": "inbox"}
EACH = "echo {sensor_file}"


@pytest.fixture
def drop(piply):
    """Puts a whole file in place at once, so that no pause of this process can split it."""

    def drop(name, text="x"):
        target = piply.root / "inbox" / name
        target.parent.mkdir(parents=True, exist_ok=True)
        staged = piply.write("staged", text)
        os.utime(staged, (1, 1))
        return staged.replace(target)

    drop("old.csv")
    return drop


def test_a_dropped_file_reaches_its_task_byte_for_byte(piply, drop):
    tasks = {
        "copy": shell("cat {sensor_file} > out; printf %s {sensor_file_name} > name"),
        "other": shell("false"),
    }
    sensor = {**INBOX, "settle": "50ms", "interval": "1h", "task_id": "copy"}
    piply.apply(manifest("job", sensors={"s": sensor}, tasks=tasks))
    controller = piply.start()
    eventually(lambda: controller.get("/api/sensors")[0]["status"] == "watching")
    name = b"it's $(new) \xff.csv"
    drop(os.fsdecode(name), "rows")
    (run,) = eventually(lambda: controller.get("/api/runs"))
    assert (run["trigger"], controller.finished(run["id"])["status"]) == ("sensor", "success")
    assert (piply.read("out"), (piply.root / "name").read_bytes()) == ("rows", name)


def test_a_file_whose_event_the_kernel_dropped_does_not_wait_for_the_interval(piply, drop):
    sensor = {**INBOX, "pattern": "*.csv", "settle": "50ms", "interval": "100d"}
    piply.apply(manifest("job", sensors={"s": sensor}, tasks={"work": shell(EACH)}))
    controller = piply.start()
    eventually(lambda: controller.get("/api/sensors")[0]["status"] == "watching")

    suspend(controller.process)
    names = [piply.write("inbox/noise", ""), piply.root / "inbox/more noise"]
    for _ in range(_queued_events() // 2 + 1):  # a rename is two events
        os.rename(*names)
        names.reverse()
    drop("new.csv")
    controller.process.send_signal(signal.SIGCONT)
    eventually(lambda: controller.get("/api/runs"), timeout=30)


def _queued_events():
    """How many events inotify holds for a reader. Other systems have no such limit to pass."""
    limit = Path("/proc/sys/fs/inotify/max_queued_events")
    return int(limit.read_text()) if limit.exists() else 0


@pytest.mark.parametrize("interval", ["30ms", "1h"], ids=["polled", "woken"])
def test_new_rewritten_and_redropped_files_fire_whatever_their_mtime(watching, drop, interval):
    watching.apply({**INBOX, "pattern": "*.csv", "interval": interval}, EACH).start()
    assert watching.said("SensorBaseline") == ["took a baseline and ignored 1 existing file"]
    path = drop("a.csv")
    watching.runs(1)
    with path.open("r+") as file:
        file.write("y")
    watching.runs(2)
    drop("old.csv")
    watching.runs(3)
    path.chmod(0o400)
    drop("notes.txt"), drop(".partial.csv"), drop("deeper/b.csv"), drop("last.csv")
    assert watching.names(4) == [["a.csv"], ["a.csv"], ["old.csv"], ["last.csv"]]


@pytest.mark.parametrize(
    ("command", "batches"),
    [("ls {sensor_files}", [3]), (EACH, [1, 1, 1]), ("ls '{sensor_file_name}'", [1, 1, 1])],
)
def test_files_that_settle_together(watching, drop, command, batches):
    drop("a"), drop("b")
    watching.apply({**INBOX, "ignore_existing": False}, command).start()
    assert [int(run["sensor_file_count"]) for run in watching.runs(len(batches))] == batches


def test_nothing_is_missed_or_doubled_across_downtime_pauses_and_edits(watching, drop):
    watching.apply({**INBOX, "pattern": "*.csv"}, EACH)
    drop("before-first-poll.csv"), drop("unwanted.txt")
    watching.apply({**INBOX, "pattern": "*.csv"}, f"{EACH} edited").start().runs(1)
    watching.stop()
    drop("while-down.csv")
    watching.apply(INBOX, EACH).start().runs(2)
    pauses.pause(watching.project, "job")
    watching.stop().start()
    drop("while-paused")
    pauses.resume(watching.project, "job")
    watching.wake().runs(3)
    watching.apply({**INBOX, "path": "typo"}, EACH).until("failing")
    drop("while-mistyped")
    assert watching.apply({**INBOX, "path": "./inbox/"}, EACH).names(4) == [
        ["before-first-poll.csv"],
        ["while-down.csv"],
        ["while-paused"],
        ["while-mistyped"],
    ]


def test_a_new_location_takes_a_new_baseline(watching, drop):
    drop("b/1"), drop("b/2")
    sensor = {**INBOX, "path": "inbox/{part}"}
    watching.apply(sensor, variables={"part": "."}).start().until("watching")
    watching.apply(sensor, variables={"part": "b"})
    assert watching.said("SensorBaseline", 2)[1].endswith("2 existing files")
    drop("b/3")
    assert watching.names(1) == [["3"]]


def test_a_folder_that_goes_away_is_not_an_empty_one(watching, drop, piply):
    watching.apply({**INBOX, "interval": "1h"}).start().until("watching")
    away = (piply.root / "inbox").rename(piply.root / "away")
    watching.stop().start()
    assert "No such file" in watching.until("failing")["error"]
    away.rename(piply.root / "inbox")
    watching.until("watching")
    drop("new")
    assert watching.names(1) == [["new"]]
    shutil.rmtree(piply.root / "inbox")
    drop("again")
    assert watching.names(2)[1] == ["again"]


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"recursive": True, "pattern": "*.csv"}, ["top.csv", "one.csv", "two.csv"]),
        ({"path": "inbox/*/*.csv"}, ["one.csv"]),
        ({"path": "inbox/**/t*", "pattern": "*.csv"}, ["top.csv", "two.csv"]),
        ({"path": "inbox/top.csv"}, ["top.csv"]),
    ],
)
def test_places(watching, drop, keys, expected):
    watching.apply({**INBOX, "interval": "1h", **keys}, EACH).start().until("watching")
    for name in ("top.txt", ".git/t.csv", "top.csv", "a/one.csv", "a/b/two.csv"):
        drop(name)
    assert sorted(watching.names(len(expected))) == sorted([name] for name in expected)


def test_sftp(watching, drop, piply, sshd):
    remote = {
        "type": "file_sensor",
        "path": f"sftp://{sshd.user}@{sshd.host}:{sshd.port}{piply.root}/inbox",
        "key_file": sshd.key_file,
        "recursive": True,
    }
    watching.apply({**remote, "ssh_binary": sshd.stranger_binary}).start()
    assert "Host key verification failed" in watching.until("failing")["error"]
    watching.apply({**remote, "ssh_binary": sshd.ssh_binary})
    assert watching.said("SensorBaseline")[0].endswith("1 existing file")
    odd = drop("sub/a\n'b' $x")
    assert watching.runs(1)[0]["sensor_files"] == [str(odd)]
    away = (piply.root / "inbox").rename(piply.root / "away")
    assert "No such file" in watching.until("failing")["error"]
    away.rename(piply.root / "inbox")
    drop("old.csv", "longer")
    assert watching.names(2)[1:] == [["old.csv"]]


def test_a_file_waits_until_it_stops_changing_and_for_those_close_behind():
    settling, small, large = Settling(1), Stamp(1, 0, 0, 0), Stamp(2, 0, 0, 0)
    for name, stamp, now in [("a", small, 0), ("grows", small, 0), ("b", small, 0.1), ("grows", large, 0.9)]:
        settling.note(name, stamp, now)
    assert (settling.settled(1.05), settling.next_time()) == ({}, 1.1)
    assert list(settling.settled(1.1)) == ["a", "b"]


@pytest.mark.parametrize(
    ("glob", "path", "matches"),
    [
        ("*", "a/b", False),
        ("**", "a/b", True),
        ("**/x/*", "x/b", True),
        ("*", ".a", False),
        (".*", ".a", True),
    ],
)
def test_globs(glob, path, matches):
    assert Globs(glob.split("/")).matches(path) is matches


def test_a_sql_file_that_names_the_file_gets_a_run_for_each(piply, watching, drop):
    drop("new.csv")
    piply.write("load.sql", "INSERT INTO loaded VALUES ({sensor_file_name})")
    load = {"type": "sql", "connection": "sqlite:///a.db", "path": "load.sql"}
    sensor = {**INBOX, "settle": "50ms", "ignore_existing": False}
    piply.apply(manifest("job", sensors={"s": sensor}, tasks={"load": load}))
    assert sorted(watching.start().names(1)) == [["new.csv"], ["old.csv"]]
    assert ".csv" in piply("describe", "run/job").stdout.partition("sensor_file_name=")[2]
