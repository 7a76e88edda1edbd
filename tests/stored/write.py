"""Writes `format-N.tar.gz`: a small project with its state, as this piply leaves it.

Run `python -m tests.stored.write` once for each new format. An archive never changes after its release.
"""

import sqlite3
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

from piply.store.migrate import LATEST
from tests.driver import Piply, eventually, manifest, shell

STEPS = """\
import os
from decimal import Decimal

def extract(report):
    print("extracting", report)
    return {"total": Decimal("12.50")}

def add_up(context):
    if not os.path.exists("mended"):
        raise ValueError("the ledger is closed")
    return str(sum(each["total"] for each in context["mapped"]["extract"].values()))
"""


def manifests(greeting):
    tasks = {
        "extract": {"path": "steps.py", "function": "extract", "kwargs": {"report": "{report}"}},
        "add_up": {"path": "steps.py", "function": "add_up", "depends_on": ["extract"], "entities": False},
    }
    sensors = {
        "rows": {"type": "sql_sensor", "database": "shop.db", "table": "orders", "cursor_column": "id"},
        "drops": {"type": "file_sensor", "path": "inbox", "pattern": "*.csv", "settle": "100ms"},
    }
    hello = shell(f"echo {greeting} {{name}} | tee {{artifacts_dir}}/hello.txt")
    return (
        manifest("reporting", "PipelineTemplate", entities={"report": ["payment", "refund"]}, tasks=tasks),
        manifest("acme", "PipelineDeployment", template="reporting", tenant="acme", schedule="0 2 29 2 *"),
        manifest("greet", tasks={"hello": hello}, triggers_on_success=["follow"]),
        manifest("follow", tasks={"repeat": shell("echo after {outputs.hello}")}),
        manifest(
            "rows",
            sensors={"rows": sensors["rows"] | {"interval": "1s"}},
            tasks={"a": shell("echo {sensor_cursor_to}")},
        ),
        manifest("drops", sensors={"drops": sensors["drops"]}, tasks={"a": shell("echo {sensor_file_name}")}),
    )


def add_order(piply, number):
    with closing(sqlite3.connect(piply.root / "shop.db")) as db, db:
        db.execute("CREATE TABLE IF NOT EXISTS orders (id INTEGER)")
        db.execute("INSERT INTO orders VALUES (?)", [number])


def live(piply):
    piply.env["USER"] = "operator"
    piply.write("steps.py", STEPS)
    piply.write("inbox/old.csv", "")
    add_order(piply, 1)
    piply.apply(*manifests("hi"))
    piply.apply(*manifests("hello"))
    piply("run", "greet", "--param", "name=Zoë")
    piply("run", "acme", exit=1)
    piply("pause", "acme", "--reason", "closing the books")
    controller = piply.start()
    eventually(lambda: sum(event["reason"] == "SensorBaseline" for event in piply.json("events")) == 2)
    add_order(piply, 2)
    eventually(lambda: piply.json("runs", "rows", "--status", "success"))
    piply.write("inbox/new.csv", "")
    eventually(lambda: piply.json("runs", "drops", "--status", "success"))
    piply("stop")
    controller.process.wait()
    piply("run", "greet", "--param", "name=later", "--detach")


def _lasting(member):
    is_lasting = (member.isfile() or member.isdir()) and Path(member.name).name not in (
        "token",
        "__pycache__",
    )
    return member if is_lasting else None


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, Piply(Path(scratch, "shop")) as piply:
        live(piply)
        with tarfile.open(Path(__file__).with_name(f"format-{LATEST}.tar.gz"), "x:gz") as archive:
            archive.add(piply.root, ".", filter=_lasting)
