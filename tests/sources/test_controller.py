"""Sources in a running `piply start`."""

from tests.driver import eventually, manifest, shell


def test_a_save_goes_live_and_a_bad_one_shows_in_status(piply):
    piply.write("manifests/a.yaml", manifest("a", title="One", tasks={"t": shell("true")}))
    controller = piply.start("-f", "manifests")
    assert controller.get("/api/pipelines/a")["title"] == "One"

    piply.write("manifests/a.yaml", manifest("a", title="Two", tasks={"t": shell("true")}))
    eventually(lambda: controller.get("/api/pipelines/a")["title"] == "Two")
    piply.write("manifests/a.yaml", manifest("a", titel="Three", tasks={"t": shell("true")}))
    eventually(lambda: controller.get("/api/status")["troubles"])

    assert "manifests/a.yaml:7: " in piply("status", exit=None).stdout
    assert "controller watches" in piply("delete", "pipeline/a", exit=1).stderr
    controller.kill()
    piply.write("elsewhere/b.yaml", manifest("b", tasks={"t": shell("true")}))
    status = piply.start("-f", "elsewhere").get("/api/status")
    assert ([source["name"] for source in status["sources"]], status["troubles"]) == (["elsewhere"], [])


def test_a_run_and_its_retry_keep_their_commit_while_a_hook_brings_the_next(piply, repository, tmp_path):
    def job(word):
        return f'echo {word} >> "{piply.root}/said"; test -e "{piply.root}/mended"\n'

    def checkouts():
        return {path.name for path in (piply.state / "checkouts").iterdir()}

    origin = repository(tmp_path / "origin")
    gate = shell(f'until test -e "{piply.root}/go"; do sleep 0.02; done')
    first = origin.commit(
        {
            "a.yaml": manifest("a", tasks={"gate": gate, "job": shell("sh job.sh", "gate")}),
            "job.sh": job("one"),
        }
    )
    controller = piply.start("--git", origin.path, "--interval", "1h", env={"PIPLY_WEBHOOK_SECRET": "hush"})
    eventually(lambda: controller.get("/api/pipelines"))
    run = controller.post("/api/pipelines/a/run")

    second = origin.commit({"job.sh": job("two")}, "Rewrite", "--amend")
    controller.http.post("/api/hooks/git", headers={"X-Gitlab-Token": "hush"}).raise_for_status()
    eventually(lambda: controller.get("/api/sources")[0]["applied_commit"] == second)
    assert checkouts() == {first, second}
    piply.write("go", "")
    assert controller.finished(run["id"])["status"] == "failed"
    eventually(lambda: checkouts() == {second})

    piply.write("mended", "")
    piply("retry", run["id"])
    piply("run", "a")
    assert piply.read("said").split() == ["one", "one", "two"]


def test_a_restart_does_not_pass_off_an_earlier_rejection_as_its_own(piply, repository, tmp_path):
    origin = repository(tmp_path / "origin")
    commit = origin.commit({"m/a.yaml": manifest("a", tasks={"t": shell("true")}), "other.yaml": "a: 1"})
    start = ("start", "--detach", "--only", "controller", "--git", origin.path)
    wait = ("wait", "--for", f"commit={commit}")
    try:
        piply(*start)
        assert "other.yaml:1" in piply(*wait, exit=1).stderr
        piply("stop")
        origin.path.rename(tmp_path / "unreachable")
        assert piply(*start, "--path", "m").stderr == ""
        assert "timed out" in piply(*wait, "--timeout", "1ms", exit=1).stderr
    finally:
        piply("stop")
