"""Removing old runs, and keeping the rest safe."""

import gzip
import io
import stat
import tarfile

from piply.controller.retention import Retention
from tests.driver import as_ordinary_user, gate, manifest, shell, under

DAY = 86_400


def remaining(piply):
    ids = [run["id"] for run in piply.json("runs")]
    assert {path.name for path in (piply.state / "runs").iterdir()} <= set(ids)
    return ids


def test_cleanup_keeps_what_a_remaining_run_needs(piply):
    piply.apply(
        manifest("parent", triggers_on_success="child", tasks={"make": shell("echo made")}),
        manifest("child", tasks={"use": shell("test -e fixed && echo {outputs.make}")}),
        manifest("other", tasks={"say": shell("echo said")}),
    )
    piply("run", "other")
    piply("run", "parent", exit=1)
    retry = piply.json("retry", "child", "--detach")

    assert piply.json("cleanup", "--older-than", "30d")["runs"] == 0
    assert piply.json("cleanup", "--older-than", "0s", "--dry-run")["runs"] == 1
    assert len(remaining(piply)) == 4
    assert "Removed 1 run " in piply("cleanup", "--older-than", "0s").stdout
    assert len(remaining(piply)) == 3

    piply.write("fixed", "")
    controller = piply.start()
    controller.finished(retry["id"])
    assert piply.output(retry, "use") == "made"
    assert controller.post("/api/cleanup", older_than="0s")["runs"] == 3
    assert remaining(piply) == []


def test_nothing_goes_without_a_policy_and_a_policy_keeps_the_newest(piply, clock):
    flow = manifest("flow", tasks={"say": shell("echo said")})
    piply.apply(flow)
    ids = [piply.run("flow")["id"] for _ in range(3)]
    project = piply.project(clock=clock)
    assert "--older-than" in piply("cleanup", exit=1).stderr
    for bare in ("30", "1.5"):
        assert f"{bare}d" in piply("cleanup", "--older-than", bare, exit=1).stderr
    assert "not a duration" in piply("cleanup", "--older-than", "²", exit=1).stderr
    piply.write("bare.yaml", manifest("all", "Workspace", retention={"older_than": 30}))
    assert "as in 30d" in piply("apply", "-f", "bare.yaml", exit=1).stderr

    def left_after(days):
        clock.now += days * DAY
        Retention(project).reconcile(clock.now)
        return remaining(piply)

    assert len(left_after(1)) == 3
    piply.apply(flow, manifest("all", "Workspace", retention={"older_than": "30d", "keep_last": 2}))
    assert len(left_after(28)) == 3
    queued = [piply.json("run", "flow", "--detach")["id"] for _ in range(2)]
    assert left_after(2) == [*reversed(queued), ids[2], ids[1]]


def test_cleanup_frees_what_it_counts_even_in_a_read_only_folder(piply):
    seal = "cd {artifacts_dir}; mkdir -p a/b; head -c 900000 /dev/zero > a/b/big; chmod -R a-w a"
    piply.apply(manifest("flow", tasks={"seal": shell(seal)}))
    piply("run", "flow")

    assert "1 run and 0.9 MB" in piply("cleanup", "--keep-last", 0, "--dry-run").stdout
    assert "1 run and 0.9 MB" in under(piply, as_ordinary_user(), "cleanup", "--keep-last", "0").stdout
    assert not list(piply.state.rglob("big"))


def test_restore_takes_only_a_sound_backup(piply):
    link = "cd {artifacts_dir}; echo precious > a; chmod +x a; ln a b"
    piply.apply(manifest("flow", tasks={"link": shell(link)}))
    run = piply.run("flow")
    assert piply("backup", "new/").stdout.startswith("new/piply-")
    piply("backup", "sound")
    plain = gzip.decompress((piply.root / "sound").read_bytes())
    (piply.root / "rotten").write_bytes(gzip.compress(plain, 0).replace(b"precious\n", b"specious\n"))
    with tarfile.open(piply.root / "foreign", "w:gz") as tar:
        tar.addfile(tarfile.TarInfo("runs/../../../escaped"), io.BytesIO())

    for archive in ("rotten", "foreign", "pipelines.yaml"):
        assert "nothing was changed" in piply("restore", archive, exit=1).stderr

    assert not (piply.root / "escaped").exists()
    piply("restore", "sound")
    files = [piply.state / "runs" / run["id"] / "artifacts" / name for name in "ab"]
    assert {(file.read_text(), file.stat().st_mode & 0o100) for file in files} == {("precious\n", 0o100)}


def test_a_backup_of_a_running_controller_restores_over_a_damaged_state(piply):
    piply.apply(
        manifest("flow", tasks={"say": shell("echo said; echo kept > {artifacts_dir}/report.txt")}),
        manifest("slow", tasks={"wait": shell(gate("wait"))}),
    )
    run = piply.run("flow")
    piply("pause", "flow", "--reason", "for the test")
    controller = piply.start()
    controller.post("/api/pipelines/slow/run")
    piply.reached("wait")

    piply("backup", "saved.tar.gz")

    assert stat.S_IMODE((piply.root / "saved.tar.gz").stat().st_mode) == 0o600
    assert "exists already" in piply("backup", "saved.tar.gz", exit=1).stderr
    assert f"pid {controller.process.pid}" in piply("restore", "saved.tar.gz", exit=1).stderr
    piply("stop", "--cancel")
    piply("cleanup", "--older-than", "0s")
    (piply.root / "cut.tar.gz").write_bytes((piply.root / "saved.tar.gz").read_bytes()[:2000])
    assert "nothing was changed" in piply("restore", "cut.tar.gz", exit=1).stderr
    (piply.state / "state.db").write_bytes(b"garbage" * 1000)
    assert "piply restore" in piply("runs", exit=1).stderr

    piply("restore", "saved.tar.gz")

    assert piply("logs", run["id"]).stdout == "[say] said\n"
    assert "report.txt" in piply("artifacts", run["id"]).stdout
    assert "for the test" in piply.json("list")[0]["held_by"]
    assert piply.start().finished("slow")["ended_at"]
