"""What each page says."""

import re
from datetime import UTC, datetime
from html import unescape

from piply.runner.submit import submit
from piply.store import pipelines, runs
from tests.driver import eventually, gate, manifest, shell
from tests.web.reading import SECTIONS, Read
from tests.workers.cluster import Cluster


def billing(check):
    tasks = {
        "extract**": shell("echo {report}"),
        "check": shell(check, "extract", retry={"attempts": 1}, entities=False),
    }
    deployment = {"template": "reporting", "tenant": "acme", "schedule": "0 */6 * * *"}
    return (
        manifest("w", "Workspace", title="Acme", connections={"db": "postgresql://etl:hunter2@db/x"}),
        manifest("reporting", "PipelineTemplate", entities={"report": ["payment", "refund"]}, tasks=tasks),
        manifest("billing", "PipelineDeployment", {"team": "money"}, **deployment),
        manifest("other", tasks={"t": shell("echo {day}")}),
    )


def test_an_empty_project_says_what_to_do(serve):
    client = serve()

    said = {path: Read(client, path) for path in SECTIONS}

    said["/"].says("No controller is running", "piply start", "piply init")
    said["/pipelines"].says("No pipelines yet", "piply apply -f manifests/")
    said["/runs"].says("No runs yet")
    said["/execution-matrix"].says("No runs yet")
    said["/revisions"].says("No revisions yet")


def test_the_pages_tell_why_a_run_failed(piply, serve):
    piply.apply(*billing("echo fine"))
    good = piply.run("billing", "--param", "mode=quick")
    piply.apply(*billing("echo pid=$$; exit 3"))
    bad = piply.run("billing", "--param", "mode=strict", exit=1)
    retry = piply.json("retry", bad["id"], exit=1)
    piply("pause", "other", "--reason", "moving house")
    client = serve(PIPLY_READ_TOKEN="open-sesame")
    client.headers["Authorization"] = "Bearer open-sesame"

    Read(client, "/").says("Acme", "Failing", "check: exited with code 3", "3 runs in 7 days, 2 failed")
    run = Read(client, f"/runs/{bad['id']}").says(
        f"piply tasks retry {bad['id']} check",
        f"Retried as {retry['id']}",
        good["id"],
        "-tasks.check.command: echo fine",
        "params.modequick → strict",
    )
    first = Read(client, run.link("attempt=1"))
    assert re.findall(r"pid=\d+", first.text)[0] != re.findall(r"pid=\d+", run.text)[0]
    Read(client, f"/runs/{retry['id']}", task="refund.extract").says(f"Kept from run {bad['id']}", "Output")
    Read(client, "/pipelines/billing").says(
        "2 by report", "↑2", "every 6 hours", "Ready", "median", "<hidden>"
    )
    Read(client, "/pipelines/billing", fold=0).says("refund.extract")
    Read(client, "/pipelines/other").says("moving house", "piply resume other", "--param day=VALUE")
    Read(client, "/revisions").says("Revision 2", "+tasks.check.command: echo pid", "piply rollback 2")
    Read(client, "/settings").says("max_parallel_tasks: 32", "PIPLY_READ_TOKENset")
    matrix = Read(client, "/execution-matrix", q="check")
    assert [href for href in matrix.values("href") if "task=" in href] == [
        f"/runs/{each['id']}?task=check#task" for each in (good, bad, retry)
    ]

    def listed(path, **query):
        found = (re.fullmatch("(?:pipeline|run)-(.*)", id) for id in Read(client, path, **query).values("id"))
        return [match[1] for match in found if match]

    assert listed("/pipelines", selector="team=money") == listed("/pipelines", q="REPORT") == ["billing"]
    assert listed("/wallboard") == listed("/pipelines", group=1) == ["billing", "other"]
    assert listed("/wallboard", selector="!team") == ["other"]
    assert listed("/runs", status="failed", tenant="acme", before=retry["id"]) == [bad["id"]]
    for path in [*SECTIONS, "/pipelines/billing", "/revisions/1"]:
        assert not re.search("hunter2|open-sesame", Read(client, path).html), path

    piply.apply(billing("true")[0], billing("true")[-1])
    Read(client, "/pipelines/billing").says("pruned", bad["id"])


def test_a_run_opens_on_the_task_that_its_reason_names(piply, serve):
    tasks = {
        "allowed": shell("exit 1", allow_failure=True),
        "late": shell("until [ -e failed ]; do sleep 0.02; done; exit 2"),
        "first": shell("true"),
        "culprit": shell("exit 3", "first"),
        "mark": shell("touch failed", "culprit", on_upstream_failure="continue"),
    }
    piply.apply(manifest("a", tasks=tasks))
    ran = piply.run("a", exit=1)

    Read(serve(), "/runs/a").says("culprit: exited with code 3", f"piply tasks retry {ran['id']} culprit")


def test_a_source_is_not_in_sync_without_a_controller(piply, serve):
    piply.write("live/a.yaml", manifest("a", tasks={"t": shell("true")}))
    client = piply.start("-f", "live").http
    eventually(lambda: "in sync" in Read(client, "/").text)
    piply("stop")

    Read(serve(), "/").says("not watched", "the same -f or --git as before")


def test_the_overview_follows_a_controller(piply):
    sensors = {"inbox": {"type": "file_sensor", "path": "*.csv"}}
    piply.write("live/a.yaml", manifest("a", sensors=sensors, tasks={"t": shell(gate("t"), cwd="..")}))
    controller = piply.start("-f", "live")
    client = controller.http
    eventually(lambda: "All is well" in Read(client, "/").text)
    eventually(lambda: "watching" in Read(client, "/pipelines/a").text)

    for _ in range(2):
        queued = controller.post("/api/pipelines/a/run")
    piply.reached("t")
    piply.write("live/b.yaml", manifest("b", taks={}))
    eventually(lambda: "not synced" in Read(client, "/").text)

    Read(client, "/").says("revision 1 stays live", "b.yaml:", "0 of 1 task", "max_concurrent_runs is 1")
    Read(client, f"/runs/{queued['id']}").says(f"piply cancel {queued['id']}", "waiting for another run")
    Read(client, "/wallboard").says("1 problem needs attention", "Revision rejected", "a running")
    Read(client, "/wallboard", selector="team=none").says("No pipeline matches team=none")

    with client.stream("GET", "/live") as stream:
        piply("stop", "--cancel")
        assert stream.read().startswith(b"data: changed\n\n")
    assert "Traceback" not in controller.log.read_text()


def test_a_first_change_that_is_rejected_is_not_taken_for_an_empty_project(piply):
    piply.write("live/a.yaml", manifest("a", taks={}))
    client = piply.start("-f", "live").http
    eventually(lambda: "not synced" in Read(client, "/").text)
    assert "stays live" not in Read(client, "/").says("A change was rejected").text


def test_workers_and_queues_are_shown(tmp_path):
    with Cluster(tmp_path) as cluster:
        tasks = {"here": shell("true", queue="q"), "nowhere": shell("true", queue="gpu")}
        cluster.piply.apply(manifest("a", tasks=tasks))
        cluster.worker("rack7")
        controller = cluster.piply.start()
        controller.post("/api/pipelines/a/run")

        eventually(lambda: "on rack7" in Read(controller.http, "/runs/a").text)
        eventually(lambda: "1 of 2 tasks" in Read(controller.http, "/").text)

        Read(controller.http, "/").says("gpu queue no worker, 1 waiting", "piply worker --queue gpu")
        Read(controller.http, "/settings").says("rack7queue q", "0 / 2 ready")


def test_a_hook_is_shown_with_its_log(piply, serve):
    piply.write("hooks.py", "def done():\n    print('paging someone')\n    raise SystemExit(4)")
    piply.apply(manifest("a", on_finish="hooks.py:done", tasks={"t": shell("true")}))
    piply("run", "a", exit=1)

    page = Read(serve(), "/runs/a").says("on_finish", "paging someone")

    assert "tasks retry" not in page.text


def test_the_heatmap_is_in_the_readers_zone(piply, project, serve, clock):
    piply.apply(manifest("a", tasks={"t": shell("true")}))
    ended = datetime(2026, 3, 28, 18, 40, tzinfo=UTC).timestamp()
    project.clock, clock.now, db = clock, ended + 2 * 86400, project.db
    with db.transaction():
        runs.end(db, submit(db, pipelines.get(db, "a"), ended, "manual"), ended, "failed", None)
    client = serve()

    for zone, hour in {
        "Asia/Kolkata": "Sun 29, 00",
        "Europe/Berlin": "Sat 28, 19",
        "../x": "Sat 28, 18",
    }.items():
        client.cookies["piply-zone"] = zone
        assert [title for title in Read(client, "/").values("title") if "1 run" in title] == [
            f"{hour}:00: 1 run, 1 failed"
        ]


def test_no_text_becomes_markup_or_shell(piply, serve):
    text = """<xss>"'><img xss=1 src=x> `<xss>` $(id) &amp;"""
    entity = "-<xss>'\"&;a"
    tasks = {"t": shell("printf '%s\\n' {größe} | tee {artifacts_dir}/'<xss>.txt'; exit 1", title=text)}
    described = {"title": text, "description": text, "variables": {"v": text}, "entities": {"e": [entity]}}
    piply.apply(manifest("w", "Workspace", title=text), manifest("a", tasks=tasks, **described))
    piply.run("a", "--param", f"größe={text}", "--tenant", text, exit=1)
    piply("pause", "a", "--reason", text)
    client = serve()

    paths = [*SECTIONS, "/pipelines/a", "/runs/a", "/palette"]
    for query in ({}, {"q": "<xss>", "find": "<xss>"}, {"q": text, "tenant": text, "fold": 0}):
        for page in (Read(client, path, **query) for path in paths):
            assert [tag for tag, attributes in page.tags if tag == "xss" or "xss" in attributes] == []
    assert "<xss" not in Read(client, "/runs/a", 404, task=text).html

    Read(client, "/runs/a").says(text)
    command = re.findall("<code>(piply run.*?)</code>", Read(client, "/pipelines/a").html)[0]
    assert unescape(command) == "piply run a --param 'größe=VALUE'"


def test_a_bad_request_gets_a_page_that_says_why(piply, serve):
    piply.apply(manifest("daily", tasks={"t": shell("echo x")}))
    piply("run", "daily")
    client = serve()

    for path, status, why in [
        ("/nowhere", 404, "no page at this address"),
        ("/static/..", 404, "no page at this address"),
        ("/pipelines/dayly", 404, "Did you mean 'daily'"),
        ("/pipelines/daily?task=u", 404, "has no task 'u'"),
        ("/runs/nothing", 404, "No run has the id"),
        ("/revisions/9", 404, "no revision 9"),
        ("/revisions/x", 422, "valid integer"),
        (f"/revisions/{10**30}", 422, "too large"),
        ("/runs?status=odd", 422, "'queued'"),
        ("/runs/daily?start=-1", 422, "greater than or equal to 0"),
        ("/pipelines?selector=a=(", 422, "label selector"),
        ("/logs?q=x&cursor=x", 422, "cursor"),
        (f"/runs/daily?page={10**30}&around={10**30}&q=%00%ff", 200, "No task matches"),
        (f"/execution-matrix?page={10**30}", 200, "No task matches"),
    ]:
        Read(client, path.replace("..", "%2e%2e"), status).says(why)
    assert client.get("/api/nothing").json() == {"detail": "Not Found"}
