"""Finds the interpreter that a task's `python` key names."""

import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from piply.errors import InputError
from piply.tasks.launch import Launch


def activate(launch: Launch) -> str:
    """The task's interpreter. If it is in a virtualenv or conda environment, that leads the task's PATH."""
    wanted = launch.task.get("python")
    if wanted is None:
        return sys.executable
    if isinstance(wanted, str):
        python = _find(launch.scope.text(wanted), launch.scope.base, launch.env)
    else:
        from piply.tasks.environments import provide

        python = provide(wanted, launch)
    prefix = python.parent.parent
    for marker, variable in (("pyvenv.cfg", "VIRTUAL_ENV"), ("conda-meta", "CONDA_PREFIX")):
        if (prefix / marker).exists():
            launch.env.update({variable: str(prefix), "PATH": f"{python.parent}:{launch.env['PATH']}"})
    return str(python)


def _find(name: str, base: str, env: Mapping[str, str]) -> Path:
    for candidate in _candidates(name, base, env):
        if os.path.isfile(candidate) and os.access(candidate, os.X_OK):
            # Not resolved: a virtualenv's interpreter is a link to one that lacks its packages.
            return Path(os.path.normpath(candidate))
    raise InputError(
        f"python '{name}' was not found. Name an interpreter, a virtualenv's folder or a conda environment."
    )


def _candidates(name: str, base: str, env: Mapping[str, str]) -> Iterator[Path]:
    place = Path(base, os.path.expanduser(name))
    yield place / "bin/python"
    if "/" in name:
        yield place
        return
    yield from (Path(base, folder, name) for folder in os.get_exec_path(env))
    yield from (prefix / "bin/python" for prefix in _conda_prefixes(name, env))


def _conda_prefixes(name: str, env: Mapping[str, str]) -> Iterator[Path]:
    if root := env.get("MAMBA_ROOT_PREFIX"):
        yield Path(root, "envs", name)
    # conda, mamba and micromamba all list the environments that they create here.
    registry = Path(env.get("HOME", "/"), ".conda/environments.txt")
    if registry.is_file():
        yield from (prefix for prefix in map(Path, registry.read_text().splitlines()) if prefix.name == name)
