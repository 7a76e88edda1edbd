import subprocess
import sys

import pytest

from tests.driver import manifest, shell
from tests.tasks.wheels import tiny_wheel

SOURCE = """
from pydantic import BaseModel


class Repeat:
    class Options(BaseModel):
        word: str
        times: int = 1

    @staticmethod
    def run(options, context):
        if options.times < 0:
            raise SystemExit("cannot repeat less than never")
        return [options.word] * options.times + [context.get("before")]


class Mirror:
    class Options(BaseModel):
        suffix: str

    @staticmethod
    def get(options, name):
        return None if name == "ABSENT" else name[::-1] + options.suffix
"""
ENTRY_POINTS = "[piply.tasks]\nrepeat = tiny:Repeat\n[piply.secrets]\nmirror = tiny:Mirror\n"


@pytest.fixture(autouse=True)
def _installed(piply, tmp_path):
    file = tiny_wheel(tmp_path, SOURCE, entry_points=ENTRY_POINTS)
    install = ["pip", "install", "--offline", "--no-cache", f"--python={sys.executable}", "--target=site"]
    subprocess.run(
        [sys.executable, "-m", "uv", *install, file], cwd=tmp_path, check=True, capture_output=True
    )
    piply.env["PYTHONPATH"] = str(tmp_path / "site")


def test_a_package_adds_a_task_type_and_a_secret_backend(piply, run_tasks):
    run = run_tasks(
        {
            "before": shell("echo ${secret:DROWSSAP} > seen; echo earlier"),
            "repeat": {"type": "repeat", "word": "{task_id}", "times": "{count}", "depends_on": "before"},
            "masked": {"type": "repeat", "word": "${secret:NEKOT}"},
            "invalid": {"type": "repeat", "word": "x", "times": "{task_id}"},
            "refuses": {"type": "repeat", "word": "x", "times": -1},
            "absent": shell("echo ${secret:ABSENT}"),
        },
        "--param=count=2",
        workspace={"secrets": {"backend": "mirror", "suffix": "!"}},
    )
    assert piply.read("seen") == "PASSWORD!\n"
    assert run.output("repeat") == ["repeat", "repeat", "earlier"]
    assert run.output("masked") == ["***", None]
    assert "times: Input should be a valid integer" in run.failure("invalid")
    assert run.failure("refuses") == "cannot repeat less than never"
    assert "Looked in the mirror backend" in run.failure("absent")


def test_its_keys_are_checked_like_the_built_in_ones(piply):
    tasks = {"typo": {"type": "repeat", "word": "x", "timez": 2}, "kind": {"type": "repaet"}}
    piply.write("flow.yaml", manifest("flow", tasks=tasks))
    errors = piply("validate", "-f", "flow.yaml", exit=1).stderr
    assert "flow.yaml:11:" in errors
    assert "Did you mean 'times'?" in errors
    assert "Did you mean 'repeat'?" in errors
