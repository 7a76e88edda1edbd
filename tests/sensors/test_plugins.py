import sys

import pytest

from piply.manifest import plugins

SOURCE = """
import threading
from pathlib import Path

from pydantic import BaseModel

released = threading.Event()


class Options(BaseModel):
    path: str


def poll(options, cursor):
    lines = Path(options.path).read_text().split()
    if "hang" in lines:
        released.wait()
    return len(lines), [{"word": word} for word in lines[cursor or 0 :]]
"""


@pytest.fixture
def words(piply, monkeypatch):
    piply.write("site/word_sensor.py", SOURCE)
    piply.write("site/word_sensor-1.dist-info/METADATA", "Name: word-sensor\nVersion: 1\n")
    piply.write("site/word_sensor-1.dist-info/entry_points.txt", "[piply.sensors]\nwords = word_sensor\n")
    monkeypatch.syspath_prepend(piply.root / "site")
    yield lambda text: piply.write("staged", text).replace(piply.root / "words")
    sys.modules.pop("word_sensor").released.set()
    plugins.load.cache_clear()


def test_a_plugin_gives_a_run_for_each_event_and_survives_a_hang(watching, words):
    words("old")
    sensor = {"type": "words", "path": "{project_root}/words", "timeout": "500ms"}
    watching.apply(sensor, "echo {sensor_word}").start()
    assert watching.said("SensorBaseline") == ["took a baseline and ignored 1 existing event"]
    words("old hang")
    assert "timeout of 500ms" in watching.until("failing")["error"]
    words("old one two")
    assert watching.runs(2) == [{"sensor_word": "one"}, {"sensor_word": "two"}]
