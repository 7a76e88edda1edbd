"""The other tests run on the source tree, where a file that the wheel lacks is never missed."""

import subprocess
import sys
import zipfile
from pathlib import Path

from tests.driver import REPOSITORY


def test_the_wheel_holds_every_file_of_the_package(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=REPOSITORY, check=True, capture_output=True)

    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        packed = {name for name in wheel.namelist() if ".dist-info/" not in name}

    source = REPOSITORY / "src"
    files = (path for path in source.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    assert packed == {path.relative_to(source).as_posix() for path in files}
    assert {Path(name).suffix for name in packed} >= {".sql", ".html", ".css", ".js", ".yaml", ".typed"}
