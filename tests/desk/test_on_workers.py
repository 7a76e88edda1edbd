"""A worker judges its own tasks' products."""

from tests.driver import manifest
from tests.workers.cluster import Cluster

STEPS = """
def make():
    open("made", "w")
    return b"x" * 3_000_000
def size(context): return len(context["make"])
def finish(report): open("finished", "w").write(report["status"])
"""


def test_freshness_and_hooks_on_a_worker(tmp_path):
    tasks = {
        "make": {"call": "steps.py:make", "products": ["made"]},
        "size": {"call": "steps.py:size", "depends_on": ["make"]},
        "table": {
            "type": "sql",
            "connection": "sqlite:///data.db",
            "query": "CREATE TABLE IF NOT EXISTS t (x)",
            "products": [{"table": "t"}],
        },
    }
    with Cluster(tmp_path) as cluster:
        piply, worker = cluster.piply, cluster.worker("w")
        cluster.write("steps.py", STEPS)
        piply.apply(manifest("p", queue="q", on_finish="steps.py:finish", tasks=tasks))
        piply.run("p")
        piply("cleanup", "--keep-last", "0")

        run = piply.run("p")
        assert [task["status"] for task in run["tasks"].values()] == ["up_to_date", "success", "success"]
        assert piply.output(run, "size") == 3_000_000
        assert worker.read("finished") == "success"
        assert "only its worker" in piply("plan", "p").stdout

        worker.write("steps.py", STEPS.replace("3_000_000", "7"))
        assert piply.output(piply.run("p"), "size") == 7
