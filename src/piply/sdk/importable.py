"""Names callables as a manifest does, so that another process can import them."""

import ast
import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial, reduce
from inspect import unwrap
from pathlib import Path
from typing import Any

from piply.errors import InputError
from piply.manifest.resource import Resource, Spec
from piply.plan.substitution.template import escape, is_plain
from piply.plan.values import Scope
from piply.sdk.blueprint import Call
from piply.supervisor.guest import sources

_NOT_THE_USERS = (f"{Path(os.__file__).parent}/", f"{Path(__file__).parents[1]}/", "<frozen ")
_ADVICE = "Define it at the top level of a .py file, or run the pipeline with `threads`."


class Importer:
    """A speller whose paths start from `base`."""

    def __init__(self, base: Path) -> None:
        self._base = Path(os.path.abspath(base))
        self._roots: dict[str, None] = {}
        self._files: set[str] = set()

    def __call__(self, call: Call, owner: str, key: str | None) -> Spec:
        function, args, kwargs = call
        while isinstance(function, partial) and not key:
            args, kwargs = (*function.args, *args), {**function.keywords, **kwargs}
            function = function.func
        what = f"{owner}: its {key or 'function'}"
        module, name = _address(function, what)
        kind, place = self._place(module, what)
        if key:
            return {key: f"{place}:{name}"}
        spec: Spec = {kind: place, "function": name}
        arguments = {"args": _literal(list(args), owner), "kwargs": _literal(dict(kwargs), owner)}
        return spec | {key: value for key, value in arguments.items() if value}

    def with_import_path(self, resource: Resource, folders: list[str]) -> Resource:
        """Let tasks find the packages that were named, and the modules in `folders`."""
        env = resource.spec.get("env", {})
        found = dict.fromkeys(folder for folder in (*self._roots, *folders) if folder != str(self._base))
        if not found or "PYTHONPATH" in env:
            return resource
        # A relative entry starts from a task's working directory.
        is_movable = not folders and not any("cwd" in task for task in resource.spec["tasks"].values())
        path = ":".join(self._spelled(Path(each)) if is_movable else escape(each) for each in found)
        return resource._replace(spec=resource.spec | {"env": env | {"PYTHONPATH": path}})

    def refuse_to_run_on_import(self) -> None:
        """Each task imports its function's file, which must not start the pipeline over."""
        frame: Any = sys._getframe()
        while frame := frame.f_back:
            file = frame.f_code.co_filename
            is_imported = frame.f_code.co_name == "<module>" and os.path.abspath(file) in self._files
            if is_imported and not _is_guarded(file, frame.f_lineno):
                raise InputError(
                    f"{file}:{frame.f_lineno} runs the pipeline when the file is imported, as by each task. "
                    'Put that line under `if __name__ == "__main__":`, or run the pipeline with `threads`.'
                )

    def _place(self, module: Any, what: str) -> tuple[str, str]:
        file = getattr(module, "__file__", None)
        name = getattr(getattr(module, "__spec__", None), "name", module.__name__)
        if name != "__main__" and (not file or is_library(file)):
            return "module", name
        if not (file and os.path.isfile(file)):
            raise InputError(f"{what} is defined in a notebook or at a prompt. {_ADVICE}")
        path = Path(os.path.abspath(file))
        self._files.add(str(path))
        parts = path.with_suffix("").parts[: -1 if path.stem == "__init__" else None]
        depth = name.count(".") + 1
        if (depth > 1 or path.stem == "__init__") and ".".join(parts[-depth:]) == name:
            self._roots[str(Path(*parts[:-depth]))] = None
            return "module", name
        return "path", self._spelled(path)

    def _spelled(self, path: Path) -> str:
        """Relative within the project, so that a manifest can be committed."""
        is_near = path.is_relative_to(self._base) or all(
            each.is_relative_to(Path.cwd()) for each in (path, self._base)
        )
        return escape(os.path.relpath(path, self._base) if is_near else str(path))


def is_library(path: str) -> bool:
    return sources.holds_packages(path) or path.startswith(_NOT_THE_USERS)


def own_import_path() -> list[str]:
    """What this process can import beyond its interpreter's packages."""
    named = {os.path.abspath(each) for each in os.environ.get("PYTHONPATH", "").split(":") if each}
    folders = map(os.path.abspath, sys.path)
    return [each for each in folders if each in named or (os.path.isdir(each) and not is_library(f"{each}/"))]


@contextmanager
def script_as_module() -> Iterator[None]:
    """Tasks know this script by its file's name. Without this, unpickling would run it again."""
    script = sys.modules["__main__"]
    path = Path(getattr(script, "__file__", None) or "").absolute()
    if path.suffix != ".py" or path.stem in sys.modules:
        yield
        return
    sys.modules[path.stem], sources.local_modules[path.stem] = script, str(path)
    try:
        yield
    finally:
        del sys.modules[path.stem], sources.local_modules[path.stem]


def _address(function: Any, what: str) -> tuple[Any, str]:
    """The module that holds it, and a name by which that gives the very same object."""
    module = sys.modules.get(getattr(function, "__module__", None) or "")
    own = getattr(function, "__qualname__", "")
    try:
        if reduce(getattr, own.split("."), module) == function:
            return module, own
    except AttributeError:
        pass
    # An object that is bound to a global name would be built anew, without what has been done to it since.
    kind = "a lambda" if own.endswith("<lambda>") else "a callable object" if not own else repr(own)
    wrapped = " (that name means another function)" if unwrap(function) is not function else ""
    raise InputError(f"{what} is {kind}, which another process cannot import{wrapped}. {_ADVICE}")


def _literal(value: Any, owner: str) -> Any:
    """JSON that a task gets back exactly: no text in it is taken for a placeholder."""
    if type(value) is list:
        return [_literal(item, owner) for item in value]
    if type(value) is dict and all(type(key) is str for key in value):
        return {key: _literal(item, owner) for key, item in value.items()}
    if type(value) is str and (is_plain(value) or Scope({}, {}).text(escape(value)) == value):
        return escape(value)
    if type(value) in (int, float, bool, type(None)) and json.dumps(value)[-1] not in "Ny":  # NaN, Infinity
        return value
    raise InputError(
        f"{owner}: an argument of type {type(value).__name__} would not reach another process unchanged. "
        "Pass plain JSON values, or run the pipeline with `threads`."
    )


def _is_guarded(file: str, line: int) -> bool:
    return any(
        isinstance(statement, ast.If)
        and statement.lineno <= line <= (statement.body[-1].end_lineno or 0)
        and "__name__" in ast.unparse(statement.test)
        for statement in ast.walk(ast.parse(Path(file).read_bytes()))
    )
