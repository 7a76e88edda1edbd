"""State that a release wrote opens whole in every later one. Migrate it; never write an archive again."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from piply.store.migrate import LATEST
from tests.driver import by_task, eventually
from tests.stored.write import add_order


@pytest.fixture(params=range(1, LATEST + 1))
def stored(request, piply):
    archive = Path(__file__).with_name(f"format-{request.param}.tar.gz")
    shutil.unpack_archive(archive, piply.root, filter="data")
    return piply


def test_every_run_log_pause_and_cursor_is_read(stored):
    runs = stored.json("runs")[::-1]
    assert [(run["pipeline_id"], run["trigger"], run["status"]) for run in runs] == [
        ("greet", "manual", "success"),
        ("follow", "pipeline", "success"),
        ("acme", "manual", "failed"),
        ("rows", "sensor", "success"),
        ("drops", "sensor", "success"),
        ("greet", "manual", "queued"),
    ]
    greet, follow, acme, *_ = runs
    logs = [stored("logs", run["id"]).stdout for run in runs]
    said = ["hello Zoë", "after hello Zoë", "extracting refund", "2", "new.csv"]
    assert [words for words, log in zip(said, logs, strict=False) if f"{words}\n" in log] == said
    assert "ValueError: the ledger is closed" in logs[2]
    assert (follow["parent_run_id"], acme["tenant_id"]) == (greet["id"], "acme")
    assert stored.output(greet, "hello") == "hello Zoë"
    assert "hello.txt" in stored("artifacts", greet["id"]).stdout
    assert "closing the books" in stored("describe", "pipeline/acme").stdout
    assert {sensor["id"]: sensor["cursor"] for sensor in stored.json("get", "sensors")}["rows"] == "2"
    with closing(sqlite3.connect(stored.state / "state.db")) as db:
        assert sorted(db.execute("SELECT path FROM sensor_files")) == [(b"new.csv",), (b"old.csv",)]
    assert [revision["number"] for revision in stored.json("history")] == [2, 1]
    assert "No changes" in stored("diff", "-f", "pipelines.yaml").stderr


def test_work_goes_on_from_it(stored):
    stored.write("mended", "")
    retried = by_task(stored.json("retry", stored.json("runs", "acme")[0]["id"]))
    assert retried["tasks"]["refund.extract"]["kept_from"]
    assert stored.output(retried, "add_up") == "25.00"  # from the pickled outputs of the first try

    add_order(stored, 3)
    stored.start()
    fired = eventually(lambda: stored.json("runs", "rows", "--status", "success")[:-1])
    assert [stored.output(run, "a") for run in fired] == ["3"]
    queued = eventually(lambda: stored.json("runs", "greet", "--status", "success")[:-1])
    assert stored.output(queued[0], "hello") == "hello later"

    stored("rollback")
    assert stored.output(stored.run("greet", "--param", "name=again"), "hello") == "hi again"
