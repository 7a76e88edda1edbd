"""Pipelines whose tasks write what they really do into a ledger, and the feeds of their sensors."""

import sqlite3
from collections import defaultdict
from contextlib import closing
from typing import NamedTuple

from tests.driver import manifest, shell

RETRIES = 5
SCHEDULED = ("tick", "tock")
DOWNSTREAM = {"tick": "after", "drops": "after"}

# Arguments: the manifests' version, seconds to take, a name under which to fail once, and a note.
STEP = """\
    echo "start $PIPLY_RUN_ID $PIPLY_TASK_ID $$ $PPID $1 $4" >> ledger
    echo $$
    [ $2 = 0 ] || sleep $2
    code=0
    [ $3 = never ] || [ -e "failed/$3" ] || { : > "failed/$3"; code=3; }
    echo "end $PIPLY_RUN_ID $PIPLY_TASK_ID $$ $code" >> ledger
    exit $code
"""
FUNCTION = """\
    import os, time

    def step(version, note):
        who = f"{os.environ['PIPLY_RUN_ID']} {os.environ['PIPLY_TASK_ID']} {os.getpid()}"
        with open("ledger", "ab", buffering=0) as ledger:
            ledger.write(f"start {who} 0 {version} {note}\\n".encode())
            print(os.getpid(), flush=True)
            time.sleep(0.1)
            ledger.write(f"end {who} 0\\n".encode())
        return os.getpid()
"""


class Execution(NamedTuple):
    """One process of a task. `began` and `ended` are line numbers of the ledger."""

    pid: int
    supervisor: int
    """0 for a function, whose parent is a helper."""
    version: str
    note: str
    began: int
    ended: int | None = None
    exit_code: int | None = None


class Workload:
    def __init__(self, piply):
        self.files = []
        self.rows = 0
        self.version = 0
        self.broken = set()
        self._piply = piply
        piply.write("step.sh", STEP)
        piply.write("steps.py", FUNCTION)
        piply.write("ledger", "")
        for folder in ("inbox", "failed"):
            (piply.root / folder).mkdir()
        self._sql("CREATE TABLE orders (id INTEGER PRIMARY KEY)")

    def edit(self, *, broken=False, scheduled=True):
        """Save a version in which every task of every pipeline differs."""
        self.version += 1
        text = _manifests(f"v{self.version}", scheduled)
        if broken:
            self.broken.add(f"v{self.version}")
            text += manifest("typo", tasks={"a": shell("true", "nothing")})
        self._piply.write(".draft", text).rename(self._piply.root / "pipelines.yaml")

    def feed(self):
        """Give each sensor one event."""
        self.files.append(f"drop-{len(self.files)}")
        self._piply.write(".drop", "x").rename(self._piply.root / "inbox" / self.files[-1])
        self._sql("INSERT INTO orders DEFAULT VALUES")
        self.rows += 1

    def ledger_size(self):
        return (self._piply.root / "ledger").stat().st_size

    def executions(self):
        """By run and task, in the order of their starts."""
        found = defaultdict(dict)
        for number, line in enumerate(self._piply.read("ledger").splitlines()):
            event, run_id, task_id, pid, *rest = line.split()
            of_task = found[run_id, task_id]
            if event == "start":
                of_task[pid] = Execution(int(pid), int(rest[0]), rest[1], rest[2], number)
            else:
                of_task[pid] = of_task[pid]._replace(ended=number, exit_code=int(rest[0]))
        return {key: list(of_task.values()) for key, of_task in found.items()}

    def _sql(self, statement):
        with closing(sqlite3.connect(self._piply.root / "shop.db", timeout=60)) as shop, shop:
            shop.execute(statement)


def _manifests(version, scheduled):
    def step(need=None, *, seconds=0.0, fail_once="never", note="-", **keys):
        note = f"{{outputs.{need}}}" if need else note
        command = f"exec sh step.sh {version} {seconds:g} {fail_once} {note}"
        return shell(command, *filter(None, [need]), **keys)

    def pipeline(name, tasks, mode="resume", schedule=None, **spec):
        if schedule and scheduled:
            spec["schedule"] = {"every": "1s", **schedule}
        if name in DOWNSTREAM:
            spec["triggers_on_success"] = [DOWNSTREAM[name]]
        retry = {"attempts": RETRIES, "mode": mode, "delay_seconds": 0.1}
        return manifest(name, retry=retry, tasks=tasks, **{"max_concurrent_runs": 4, **spec})

    sensor = {"ignore_existing": False, "interval": "200ms"}
    files = {"type": "file_sensor", "path": "inbox", "settle": "100ms", **sensor}
    table = {"type": "sql_sensor", "database": "shop.db", "table": "orders", "cursor_column": "id", **sensor}
    function = {"path": "steps.py", "function": "step", "args": [version, "{outputs.a}"], "depends_on": ["a"]}
    stubborn = step("a", fail_once="{task_run_id}", retry={"attempts": 2, "delay_seconds": 0.1})
    chain = {f"t{n}": step(f"t{n - 2}" if n > 1 else None) for n in range(40)}
    return "".join(
        [
            manifest("all", "Workspace", pools={"narrow": 1}),
            pipeline("tick", {"a": step(seconds=0.4), "b": stubborn}, schedule={"catchup": "all"}),
            pipeline("tock", chain, schedule={"overlap": "skip"}, max_concurrent_runs=1),
            pipeline(
                "drops",
                {"a": step(note="{sensor_file_name}"), "b": step("a", seconds=0.2, fail_once="{run_id}")},
                sensors={"files": files},
            ),
            pipeline(
                "orders",
                {"a": step(note="{sensor_cursor_to}-{sensor_row_count}"), "b": function},
                mode="startover",
                sensors={"table": table},
            ),
            pipeline("after", {"a": step(seconds=0.02, pool="narrow")}),
            pipeline("by_hand", {**chain, "slow": step(seconds=0.3)}),
        ]
    )
