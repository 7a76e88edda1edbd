"""The controller, a worker and Redis are killed in turn. No attempt starts twice or overlaps its retry."""

import shutil
import signal
from collections import Counter

from tests.driver import by_task, eventually, gate, is_alive, manifest, shell

SHORT_LEASE = ("--lease", "6s")


def started(cluster):
    return Counter(line for worker in cluster.workers for line in worker.read("starts").split())


def counted(name, command="sleep 0.05", **keys):
    return shell(f"echo {name} >> starts; {command}", **keys)


def test_under_load_nothing_starts_twice(cluster):
    holder = cluster.worker("holder", queue="safe")
    cluster.worker("survivor", slots=6)
    doomed = cluster.worker("doomed", *SHORT_LEASE, slots=3)
    tasks = {"long": counted("long", f"echo before; {gate('long')}; echo after", queue="safe")}
    tasks |= {f"t{n}": counted(f"t{n}", f"sleep 0.1; echo {n}", retry={"attempts": 3}) for n in range(150)}
    cluster.piply.apply(
        manifest("load", queue="q", max_parallel_tasks=50, tasks=tasks),
        manifest("local", tasks={"t": shell("true")}),
    )
    controller = cluster.piply.start()
    cluster.ready(controller)
    run_id = controller.post("/api/pipelines/load/run")["id"]
    eventually(lambda: len(started(cluster)) > 10 and doomed.read("starts"))
    doomed.process.kill()
    controller.kill()
    controller = cluster.piply.start()
    eventually(lambda: len(started(cluster)) > 40)

    cluster.redis.kill()
    assert eventually(lambda: controller.get("/api/status")["troubles"])[0]["reason"] == "BrokerUnusable"
    assert controller.http.get("/api/workers").status_code == 503
    assert controller.finished(controller.post("/api/pipelines/local/run")["id"])["status"] == "success"
    cluster.redis.start()
    eventually(lambda: len(started(cluster)) == len(tasks))
    holder.write("long.open", "")

    ran = controller.finished(run_id)
    assert ran["status"] == "success", ran["reason"]
    assert started(cluster) <= Counter({task["id"]: task["attempt"] for task in ran["tasks"]})
    lost = [each["reason"] for task in ran["tasks"] for each in task["earlier_attempts"]]
    assert set(lost) <= {"its worker doomed stopped answering"}
    assert (cluster.piply.state / "runs" / run_id / "0.1.log").read_text() == "before\nafter\n"
    assert controller.get("/api/status")["troubles"] == []


def test_a_redis_that_lost_everything_starts_nothing_twice(cluster):
    worker = cluster.worker("one")
    tasks = {name: counted(name, gate(name)) for name in ("running", "finished")}
    cluster.piply.apply(manifest("p", queue="q", tasks=tasks))
    controller = cluster.piply.start()
    run_id = controller.post("/api/pipelines/p/run")["id"]
    worker.reached("running"), worker.reached("finished")
    controller.kill()
    worker.write("finished.open", "")
    eventually(lambda: cluster.redis.ask("xlen", f"piply:default:run:{run_id}") == "1\n")
    cluster.redis.kill()
    shutil.rmtree(cluster.redis.folder / "appendonlydir")
    cluster.redis.start()

    controller = cluster.piply.start()
    lost = eventually(lambda: by_task(controller.get(f"/api/runs/{run_id}"))["tasks"]["finished"]["reason"])
    assert lost == "the broker lost its result"
    worker.write("running.open", "")
    assert by_task(controller.finished(run_id))["tasks"]["running"]["status"] == "success"
    assert started(cluster) == {"running": 1, "finished": 1}


def test_tasks_of_a_killed_and_a_frozen_worker_end_before_their_retries(cluster):
    killed, frozen = (cluster.worker(name, *SHORT_LEASE, slots=1) for name in ("killed", "frozen"))
    # It ignores SIGTERM, and a retry fails if the first attempt's process is still there.
    first = f"{cluster.folder}/$PIPLY_TASK_ID.first"
    hang = f'echo $$ > {first}; trap "" TERM; {gate("g")}'
    command = f"if [ -e {first} ]; then ! kill -0 $(cat {first}); else {hang}; fi"
    task = shell(command, retry={"attempts": 1}, kill_grace_period=600)
    cluster.piply.apply(manifest("p", queue="q", tasks={"a": task, "b": task}))
    controller = cluster.piply.start()
    cluster.ready(controller)
    run_id = controller.post("/api/pipelines/p/run")["id"]
    pids = [killed.reached("g"), frozen.reached("g")]
    killed.process.kill()
    frozen.process.send_signal(signal.SIGSTOP)
    cluster.worker("spare")

    ran = controller.finished(run_id)
    assert ran["status"] == "success", ran["reason"]
    assert not any(map(is_alive, pids))
    firsts = {(each["status"], each["reason"]) for task in ran["tasks"] for each in task["earlier_attempts"]}
    assert firsts == {
        ("interrupted", f"its worker {name} stopped answering") for name in ("killed", "frozen")
    }
    frozen.process.send_signal(signal.SIGCONT)
    cluster.workers.remove(killed)
    cluster.ready(controller)


def test_a_worker_that_is_cut_off_ends_its_tasks_and_comes_back(cluster):
    worker = cluster.worker("one", *SHORT_LEASE)
    task = counted("t", f"[ -e g.pid ] || {{ {gate('g')}; }}", retry={"attempts": 1})
    cluster.piply.apply(manifest("p", queue="q", tasks={"t": task}))
    running = cluster.piply.spawn("run", "p")
    pid = worker.reached("g")
    cluster.redis.kill()
    eventually(lambda: not is_alive(pid))
    cluster.redis.start()
    assert running.wait() == 0
    assert "interrupted" in running.stderr.read()
    assert started(cluster) == {"t": 2}


def test_a_worker_that_finds_its_lease_gone_ends_its_tasks_at_once(cluster):
    """As after its machine was suspended, when its own clock has counted nothing."""
    worker = cluster.worker("one")
    task = shell(f'trap "" TERM; {gate("g")}', kill_grace_period=600)
    cluster.piply.apply(manifest("p", queue="q", tasks={"t": task}))
    running = cluster.piply.spawn("run", "p")
    pid = worker.reached("g")
    cluster.redis.ask("del", cluster.redis.ask("keys", "piply:default:worker:*").strip())
    assert running.wait() == 1
    assert "its worker lost touch with the broker" in running.stderr.read()
    assert not is_alive(pid)


def test_what_a_worker_has_not_claimed_is_taken_back(cluster):
    worker = cluster.worker("one")
    cluster.piply.apply(*(manifest(name, queue="q", tasks={"t": counted(name)}) for name in ("gone", "lost")))
    controller = cluster.piply.start()
    cluster.ready(controller)
    worker.process.send_signal(signal.SIGSTOP)
    gone, lost = (controller.post(f"/api/pipelines/{name}/run")["id"] for name in ("gone", "lost"))
    eventually(lambda: controller.get("/api/workers")[0]["running"] == 2)
    controller.post(f"/api/runs/{gone}/cancel")
    assert controller.finished(gone)["status"] == "cancelled"
    cluster.redis.ask("del", f"piply:default:inbox:{controller.get('/api/workers')[0]['id']}")
    worker.process.send_signal(signal.SIGCONT)
    assert controller.finished(lost)["status"] == "success"
    assert started(cluster) == {"lost": 1}


def test_a_stopped_worker_finishes_first_and_stopped_again_interrupts(cluster):
    worker = cluster.worker("one")
    cluster.piply.apply(manifest("p", queue="q", tasks={name: shell(gate(name)) for name in "abc"}))
    controller = cluster.piply.start()
    run_id = controller.post("/api/pipelines/p/run")["id"]
    worker.reached("a"), worker.reached("b")
    worker.process.terminate()
    eventually(lambda: controller.get("/api/workers")[0]["state"] == "draining")
    worker.write("a.open", "")
    eventually(lambda: controller.get("/api/workers")[0]["running"] == 1)
    worker.process.terminate()
    assert worker.process.wait() == 0
    eventually(lambda: controller.get("/api/workers") == [])
    tasks = controller.get(f"/api/runs/{run_id}")["tasks"]
    assert [task["status"] for task in tasks] == ["success", "interrupted", "queued"]


def test_a_small_redis_is_never_filled_and_a_full_one_is_emptied(cluster):
    cluster.redis.ask("config", "set", "maxmemory", "24mb")
    worker = cluster.worker("one")
    large = f"{gate('g')}; head -c 40000000 /dev/zero > {{artifacts_dir}}/large"
    cluster.piply.apply(manifest("p", queue="q", tasks={"t": shell(large)}))
    controller = cluster.piply.start()
    run_id = controller.post("/api/pipelines/p/run")["id"]
    worker.reached("g")
    controller.kill()
    worker.write("g.open", "")
    lengths = []

    def has_stopped_growing():
        lengths.append(int(cluster.redis.ask("xlen", f"piply:default:run:{run_id}")))
        return lengths[-1] and lengths[-10:] == lengths[-1:] * 10

    eventually(has_stopped_growing)
    refusals = cluster.redis.ask("info", "errorstats")
    cluster.redis.ask("config", "set", "maxmemory", "10mb")

    assert cluster.piply.start().finished(run_id)["status"] == "success"
    assert (cluster.piply.state / "runs" / run_id / "artifacts/large").stat().st_size == 40_000_000
    assert "OOM" not in refusals
