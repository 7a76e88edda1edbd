"""Tasks on workers. Redis, the controller and the workers share this machine, and are up beforehand."""

from collections import Counter
from contextlib import ExitStack, contextmanager
from functools import partial

import psutil

from piply.store import runs, task_runs
from tests.benchmarks import processes, work
from tests.benchmarks.checks import expect, wait_for
from tests.benchmarks.lines import Under, Within
from tests.benchmarks.tools.piply import PIPLY, state
from tests.workers.cluster import Redis

CELERY = "celery[redis]>=5.7"

# As little as Celery can do: no result backend, no log, and one list of exit codes.
_BARE = """
import os, subprocess, sys, time
import celery.signals, redis

app = celery.Celery("bare", broker=os.environ["BROKER"])
store = redis.from_url(os.environ["BROKER"])

@app.task(name="run", ignore_result=True)
def run(command):
    store.rpush("codes", subprocess.run(command, shell=True).returncode)

@celery.signals.worker_ready.connect
def say_ready(**_):
    open(f"{os.getpid()}.ready", "w").close()

if __name__ == "__main__":
    command, count = sys.argv[1], int(sys.argv[2])
    started = time.perf_counter()
    for _ in range(count):
        run.delay(command)
    while store.llen("codes") < count:
        time.sleep(0.005)
    print(time.perf_counter() - started, store.lpop("codes", count).count(b"0"))
"""


@contextmanager
def broker(folder):
    PIPLY.environment.install(CELERY)
    with Redis(folder / "redis") as redis:
        yield redis.url


def bare_trial(folders, size, workers, slots):
    folder = next(folders)
    (folder / "bare.py").write_text(_BARE)
    with broker(folder) as url, ExitStack() as stack:
        python, env = PIPLY.environment.program("python"), {"BROKER": url}
        logs = [folder / f"worker-{number}.out" for number in range(workers)]
        for log in logs:
            argv = [python, "-m", "celery", "-A", "bare", "worker", "-c", str(slots), "-n", log.stem]
            argv += ["--without-gossip", "--without-mingle", "--without-heartbeat"]
            stack.enter_context(processes.background(argv, folder, env, log))
        wait_for("Celery's workers", lambda: len(list(folder.glob("*.ready"))) == workers)
        while True:
            done = processes.run([python, "bare.py", work.shell()["command"], str(size)], folder, env)
            seconds, succeeded = done.text.split()
            expect("tasks", int(succeeded), size)
            yield {"run": float(seconds)}


def piply_trial(folders, size, workers, slots, command="/bin/true"):
    folder = next(folders)
    fan = work.fan(size, work.shell(command), queue="q", max_parallel_tasks=workers * slots)
    PIPLY.write(folder, {work.NAME: fan})
    with broker(folder) as url, ExitStack() as stack:
        (folder / ".env").write_text(f"PIPLY_BROKER={url}\n")
        client = stack.enter_context(PIPLY.serve(folder))
        controller = psutil.Process(client.get("/api/status").json()["controller"]["pid"])
        for number in range(workers):
            argv = [PIPLY.environment.program("piply"), "worker", "--queue", "q", "--name", f"w{number}"]
            argv += ["--concurrency", str(slots)]
            home = next(folders)
            stack.enter_context(processes.background(argv, home, {"PIPLY_BROKER": url}, home / "worker.out"))
        wait_for("the workers", lambda: len(client.get("/api/workers").json()) == workers, pause=0.1)
        while True:
            before = sum(controller.cpu_times()[:2])
            seconds = _timed_run(client, folder, size)
            yield {"run": seconds, "cpu": (sum(controller.cpu_times()[:2]) - before) / size}


def _timed_run(client, folder, size):
    """From the moment that the run is accepted until its end is recorded."""
    run_id = client.post(f"/api/pipelines/{work.NAME}/run", json={}).raise_for_status().json()["id"]
    with state(folder) as db:
        wait_for("the run", lambda: runs.get(db, run_id).ended_at, pause=0.05)
        run = runs.get(db, run_id)
        expect("tasks", Counter(task.status for task in task_runs.of_run(db, run.number)), {"success": size})
    return run.ended_at - run.created_at


def celery(bench):
    shape = {"size": 500, "workers": 2, "slots": 2}
    trials = {"piply": partial(piply_trial, **shape)}
    trials |= {"bare Celery": partial(bare_trial, **shape)} if bench.peers else {}
    yield bench.measure(trials).line(
        "celery: 500 tasks, 2 workers of 2 slots", "run", Within(3, "bare Celery")
    )


def worker_slots(bench):
    """Each slot gets the same work, so equal times mean that throughput grows in line with slots."""
    trials = {
        f"{5 * slots} slots": partial(
            piply_trial, size=3 * 5 * slots, workers=5, slots=slots, command="sleep 2"
        )
        for slots in (1, 10, 100)
    }
    results = bench.measure(trials)
    for label in list(trials)[1:]:
        name = f"worker-slots: 3 tasks of 2 s for each of {label}"
        yield results.line(name, "run", Within(1.25, "5 slots"), subject=label, beside=["5 slots"])


def worker_load(bench):
    """The controller's loop has one core, so its CPU time for a task bounds what all workers can do."""
    results = bench.measure({"piply": partial(piply_trial, size=5000, workers=4, slots=16)})
    yield results.line("worker-load: 5,000 tasks, 4 workers of 16 slots", "run", Under(10))
    yield results.line("worker-load: the controller's CPU time for each", "cpu", Under(0.001))


def worker_files(bench):
    """Each task adds to its run's artifacts, which all go to both workers."""
    trial = partial(piply_trial, workers=2, slots=4, command="echo x > {artifacts_dir}/{task_id}")
    results = bench.measure({"piply": partial(trial, size=2000), "200 tasks": partial(trial, size=200)})
    yield results.line("worker-files: 2,000 tasks with an artifact each", "run", Within(12, "200 tasks"))


ROWS = {
    "celery": celery,
    "worker-slots": worker_slots,
    "worker-load": worker_load,
    "worker-files": worker_files,
}
