"""Brokers, git, and the parts that run apart."""

import trustme

from tests.driver import eventually, git, manifest, shell
from tests.workers.cluster import Cluster


def test_a_worker_checks_out_the_commit_itself(cluster):
    source = cluster.project("source")
    source.write("version.py", "open('made.txt', 'w').close(); print('first')")
    tasks = {name: {"path": "version.py", "queue": name} for name in ("q", "astray")}
    source.write("p.yaml", manifest("p", tasks=tasks))
    git(source.root, "init", "-b", "main")
    git(source.root, "add", ".")
    git(source.root, "commit", "-m", "First")
    one = cluster.worker("one")
    cluster.worker("astray", "--git", cluster.folder / "nowhere", queue="astray")
    controller = cluster.piply.start("--git", source.root, "--interval", "1h")
    eventually(lambda: controller.get("/api/pipelines"))
    source.write("version.py", "print('second')")
    git(source.root, "commit", "-am", "Second")

    ran = cluster.piply.run("p", exit=1)
    assert cluster.piply.output(ran, "q") == "first"
    assert ran["tasks"]["astray"]["reason"].startswith("on the worker astray: cannot fetch commit")
    assert "nowhere" in ran["tasks"]["astray"]["reason"]

    one.process.kill()
    one.process.wait()
    one.serve(cluster.url)  # which removes its old checkouts
    eventually(lambda: "tasks wrote files in the checkout" in one.log.read_text())
    assert [path.name for path in one.root.glob("**/leftovers/*/*")] == ["made.txt"]


def test_tls_is_verified(tmp_path):
    authority, pem = trustme.CA(), tmp_path / "server.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    tls = ("--port", 0, "--tls-port", "{port}", "--tls-cert-file", pem, "--tls-key-file", pem)
    with Cluster(tmp_path, *tls, "--tls-auth-clients", "no") as cluster:
        untrusting = cluster.url.replace("redis:", "rediss:")
        refused = cluster.piply("worker", "--queue", "q", env={"PIPLY_BROKER": untrusting}, exit=1)
        assert "certificate verify failed" in refused.stderr
        cluster.url = f"{untrusting}?ssl_ca_certs={tmp_path}/ca.pem"
        cluster.worker("one")
        del cluster.piply.env["PIPLY_BROKER"]
        cluster.piply.write(".env", f"PIPLY_BROKER={cluster.url}\n")
        cluster.piply.apply(manifest("p", queue="q", tasks={"t": shell("true")}))
        assert cluster.piply.run("p")["status"] == "success"


def test_a_worker_refuses_a_broker_that_is_unfit(cluster):
    cluster.redis.ask("config", "set", "appendonly", "no")
    for url, complaint in {
        "": "PIPLY_BROKER is not set",
        cluster.url: "set `appendonly yes`",
        cluster.url.replace("w0rd", "wrong"): "invalid username-password pair",
        cluster.url.replace("%2F", "/"): "percent-encoded",
        cluster.url.replace("redis:", "amqp:"): "must look like redis://",
        f"{cluster.url}?ssl_cert_reqs=none": "takes only the options",
    }.items():
        said = cluster.piply("worker", "--queue", "q", env={"PIPLY_BROKER": url}, exit=1).stderr
        assert complaint in said
        assert "w0rd" not in said
    for queues in (["a,b"], ["a", "--queue", "b"]):
        assert "serves one queue" in cluster.piply("worker", "--queue", *queues, exit=2).stderr


def test_without_a_broker_a_queue_says_what_it_waits_for(piply):
    piply.apply(
        manifest("local", tasks={"t": shell("true")}), manifest("p", queue="q", tasks={"t": shell("true")})
    )
    imports = piply("run", "local", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert not any(name in imports for name in ("celery", "redis", "runner.remote.executor"))
    waiting = piply.spawn("run", "p")
    assert "PIPLY_BROKER is not set" in next(line for line in waiting.stderr if "waiting" in line)
    waiting.terminate()
    assert waiting.wait() == 1


def test_the_controller_and_the_api_run_apart(piply):
    piply.apply(manifest("p", tasks={"t": shell("true")}))
    api = piply.start("--only", "api")
    run_id = api.post("/api/pipelines/p/run")["id"]
    assert api.get(f"/api/runs/{run_id}")["reason"].startswith("waiting for a controller")
    controller = piply.spawn("start", "--only", "controller")
    assert api.finished(run_id)["status"] == "success"
    assert api.get("/api/status")["controller"]["url"] is None
    piply("stop")
    assert controller.wait() == 0
    assert not api.get("/api/status")["controller"]["running"]
    api.process.terminate()
    assert api.process.wait() == 0
    assert "--git goes with the controller" in piply("start", "--only", "api", "--git", "x", exit=2).stderr
