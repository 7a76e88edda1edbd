"""Schedules, pauses and backfills through the real command."""

from tests.driver import eventually, manifest, shell

NOTE = {"note": shell("echo {ds} >> days")}


def test_a_controller_fires_pauses_and_resumes(piply):
    piply.apply(manifest("tick", schedule={"every": "200ms"}, tasks=NOTE))
    controller = piply.start()
    eventually(lambda: piply.read("days").count("\n") >= 2)
    assert controller.post("/api/pipelines/tick/pause", reason="look")["reason"] == "look"
    before = {run["id"] for run in controller.get("/api/runs")}
    eventually(
        lambda: any(s["paused"] and s["count"] > 1 for s in controller.get("/api/pipelines/tick/missed"))
    )
    assert {run["id"] for run in controller.get("/api/runs")} == before
    assert not controller.post("/api/pipelines/tick/resume")["paused"]
    newest = eventually(lambda: [run for run in controller.get("/api/runs") if run["id"] not in before])[0]
    assert newest["trigger"] == "schedule"
    assert "paused it: look" in piply("missed", "tick").stdout


def test_resume_names_the_manifest_that_still_pauses_and_a_broken_file_blocks_neither(piply):
    piply.write(
        "piply.yaml", "version: '1'\npipelines: {job: {paused: true, tasks: {a: {type: cli, command: ls}}}}"
    )
    assert "pipeline/job paused until" in piply("pause", "job", "--for", "2h").stdout
    piply.write("piply.yaml", "pipelines: [")
    assert "not a duration" in piply("pause", "job", "--for", "soon", exit=1).stderr
    resumed = piply("resume", "job")
    assert "pipeline/job resumed" in resumed.stdout
    assert "piply.yaml says `paused: true`" in resumed.stderr


def test_upcoming_reads_a_config_without_recording_it(piply):
    schedule = {"cron": "30 1 * * *", "timezone": "America/New_York"}
    piply.write("piply.yaml", manifest("night", schedule=schedule, tasks=NOTE) + manifest("bare", tasks=NOTE))
    assert piply.json("upcoming", "night", "--from", "2027-11-07", "--count", "2") == [
        "2027-11-07T01:30:00-04:00",
        "2027-11-08T01:30:00-05:00",
    ]
    assert "is not a date" in piply("upcoming", "night", "--from", "friday", exit=1).stderr
    assert "has no schedule" in piply("upcoming", "bare", exit=1).stderr
    assert not piply.state.exists()


def test_backfill_runs_each_day_once_for_each_tenant(piply):
    work = shell("test ! -e broken-{ds} && echo {tenant} {ds} >> days")
    piply.apply(manifest("daily", timezone="Asia/Tokyo", tasks={"work": work}))
    period = ["backfill", "daily", "--from", "2020-02-28", "--to", "2020-03-01"]
    assert "--tenant" in piply(*period, "--dry-run", exit=1).stderr
    broken = piply.write("broken-2020-02-29", "")
    piply(*period, "--tenant", "a", exit=1)
    assert piply.read("days") == "a 2020-02-28\na 2020-03-01\n"

    broken.unlink()
    planned = piply.json(*period, "--tenant", "a", "--dry-run")
    assert [slot["scheduled_for"] for slot in planned if not slot["skipped"]] == ["2020-02-29T00:00:00+09:00"]
    piply("retry", next(run["id"] for run in piply.json("runs") if run["status"] == "failed"))
    assert "Queued 0 of 3" in piply(*period, "--tenant", "a").stderr
    assert "Queued 3 of 3" in piply(*period, "--tenant", "b", "--detach").stderr
    assert piply(*period, "--tenant", "b").stdout.count("it is queued") == 3
    assert "Would queue 3 of 3" in piply(*period, "--tenant", "a", "--rerun", "--dry-run").stderr


def test_backfill_refuses_what_it_cannot_mean(piply):
    piply.apply(manifest("fast", schedule={"every": "1s"}, tasks=NOTE))
    for start, end, words in [
        ("2020-01-01", "2020-12-31", "31,622,400 slots, past the limit"),
        ("2020-01-02", "2020-01-01", "ends before it starts"),
        ("2999-01-01", "2999-01-02", "in the future"),
    ]:
        assert words in piply("backfill", "fast", "--from", start, "--to", end, exit=1).stderr
