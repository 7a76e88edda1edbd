"""Builds the virtualenvs that `python: {requirements: ...}` asks for, with uv.

A build is named after its content and never changes, so a running task keeps the one it started with.
Each task has a record of its last good build, which stands in when a newer one fails.
"""

import fcntl
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from piply.errors import InputError
from piply.manifest.resource import Spec
from piply.manifest.text import decode
from piply.store.folder import StateFolder
from piply.tasks.launch import Launch, existing_file, require

BUILD_SECONDS = 1800
RETRY_SECONDS = 60
UNUSED_SECONDS = 30 * 86400

_INCLUDE = re.compile(rb"^\s*(?:-[rc]|--requirement|--constraint)[\s=]*(\S+)", re.M)
_LOCAL_PATH = re.compile(rb"(^|[\s=])\.{1,2}(/|\s|$)")


class BuildProblem(NamedTuple):
    pipeline: str
    task: str
    message: str
    since: float


def provide(wanted: Spec, launch: Launch) -> Path:
    """The interpreter of the environment that `wanted` describes. Blocks while it is built."""
    root = _root(launch.host.folder)
    (root / "tasks").mkdir(parents=True, exist_ok=True)
    context = launch.attempt.context
    pipeline, task = context["pipeline_id"], launch.attempt.data["task_id"]
    owner = [pipeline, context.get("template_task_id", task)]
    file = root / "tasks" / f"{_digest(json.dumps([pipeline, task]).encode())}.json"
    last = json.loads(file.read_text()) if file.exists() else {}
    record: dict[str, Any] = {"owner": owner, "python": wanted, "build": last.get("build"), "problem": None}
    try:
        record["build"] = _Recipe.read(wanted, launch).ensure(root, launch)
    except InputError as error:
        record["problem"] = launch.scope.mask(str(error))
    if record != last:
        _replace(file, json.dumps(record))
    if not record["build"] or not _interpreter(root / record["build"]).exists():
        raise InputError(record["problem"])
    os.utime(root / record["build"])
    return _interpreter(root / record["build"])


def problems(folder: StateFolder, definitions: Mapping[str, Spec] | None = None) -> list[BuildProblem]:
    """Tasks whose latest build failed. With `definitions`, only those that still ask for that build."""
    found = []
    for record in _records(_root(folder)):
        pipeline, task = record["owner"]
        tasks = {} if definitions is None else definitions.get(pipeline, {}).get("tasks", {})
        if record["problem"] and (
            definitions is None or tasks.get(task, {}).get("python") == record["python"]
        ):
            fallback = " The last good environment is used." if record["build"] else ""
            found.append(BuildProblem(pipeline, task, record["problem"] + fallback, record["written"]))
    return sorted(set(found))


class _Recipe(NamedTuple):
    name: str
    python: str
    file: str
    """The requirements file, or `-` for `listed`."""
    listed: str

    @classmethod
    def read(cls, wanted: Spec, launch: Launch) -> "_Recipe":
        scope, requirements = launch.scope, wanted["requirements"]
        python = scope.text(wanted["version"]) if "version" in wanted else os.path.realpath(sys.executable)
        if isinstance(requirements, str):
            path = existing_file(scope, requirements)
            file, listed, content = str(path), "", b"\0".join(_contents(path, set()))
        else:
            listed = "\n".join(map(scope.text, requirements))
            file, content = "-", listed.encode()
        place = scope.base if _LOCAL_PATH.search(content) else ""
        return cls(_digest(f"{python}\0{place}\0".encode() + content), python, file, listed)

    def ensure(self, root: Path, launch: Launch) -> str:
        target, failure = root / self.name, root / f"{self.name}.failed"
        if _interpreter(target).exists():
            return self.name
        with _locked(root / f"{self.name}.lock"):
            if _interpreter(target).exists():
                return self.name
            # The other tasks of a run need not each find out for themselves.
            if failure.exists() and time.time() - failure.stat().st_mtime < RETRY_SECONDS:
                raise InputError(failure.read_text())
            if complaint := self._build(target, launch):
                message = f"cannot build the Python environment: {complaint} (log: {target}.log)."
                failure.write_text(message)
                raise InputError(message)
        _remove_unused(root)
        return self.name

    def _build(self, target: Path, launch: Launch) -> str | None:
        """Returns what went wrong."""
        uv, draft = _uv(launch), target.with_suffix(".draft")
        for leftover in (draft, target):  # After a crash, or once its base interpreter is gone.
            shutil.rmtree(leftover, ignore_errors=True)
        steps = [
            ["venv", "--relocatable", "--no-project", f"--python={self.python}", str(draft)],
            ["pip", "install", "--compile-bytecode", f"--python={draft}", "-r", self.file],
        ]
        with target.with_suffix(".log").open("w") as log:
            for step in steps:
                succeeded, output = self._run([uv, "--color=never", *step], launch)
                print(f"$ uv {' '.join(step)}\n{output}", file=log, flush=True)
                if not succeeded:
                    shutil.rmtree(draft, ignore_errors=True)
                    return _complaint(output)
        draft.rename(target)
        return None

    def _run(self, argv: list[str], launch: Launch) -> tuple[bool, str]:
        try:
            result = subprocess.run(
                argv,
                input=self.listed.encode(),
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                cwd=launch.scope.base,
                env={**launch.env, "UV_NO_WRAP": "1"},
                timeout=BUILD_SECONDS,
            )
        except subprocess.TimeoutExpired:
            return False, f"uv did not finish in {BUILD_SECONDS // 60} minutes"
        return result.returncode == 0, launch.scope.mask(result.stdout.decode(errors="replace"))


def _contents(path: Path, seen: set[Path]) -> Iterator[bytes]:
    """Of a requirements file, and of those that it includes."""
    if path.resolve() in seen or not path.is_file():
        return
    seen.add(path.resolve())
    content = path.read_bytes()
    with suppress(InputError):  # uv reports it, and the last good build stands in.
        content = decode(content, str(path)).encode(errors="replace")
    yield content
    for name in _INCLUDE.findall(content):
        yield from _contents(path.parent / os.fsdecode(name), seen)


def _complaint(output: str) -> str:
    lines = [line for line in output.splitlines() if not line.startswith("Using ")]
    return " ".join(re.sub(r"[^\x20-\x7e]", " ", " ".join(lines)).split())[:300].rstrip(".")


def _uv(launch: Launch) -> str:
    if found := shutil.which("uv", path=launch.env["PATH"]):
        return found
    require("Building a Python environment", {"uv": "uv"})
    from uv import find_uv_bin

    return find_uv_bin()


def _remove_unused(root: Path) -> None:
    in_use = {record["build"] for record in _records(root)}
    for build in root.glob("*/pyvenv.cfg"):
        folder = build.parent
        if folder.name not in in_use and time.time() - folder.stat().st_mtime > UNUSED_SECONDS:
            shutil.rmtree(folder, ignore_errors=True)


def _records(root: Path) -> list[dict[str, Any]]:
    files = root.glob("tasks/*.json")
    return [{**json.loads(file.read_text()), "written": file.stat().st_mtime} for file in files]


def _replace(file: Path, text: str) -> None:
    with _locked(file.with_suffix(".lock")):
        draft = file.with_suffix(".draft")
        with draft.open("w") as stream:
            print(text, file=stream, flush=True)
            os.fsync(stream)
        draft.replace(file)


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    with path.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _root(folder: StateFolder) -> Path:
    return folder.path / "environments"


def _interpreter(build: Path) -> Path:
    return build / "bin/python"


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:20]
