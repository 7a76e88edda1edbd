"""Finds the function that a call names, and what it takes."""

from __future__ import annotations

import os
import sys
from functools import partial
from types import BuiltinFunctionType, FunctionType

from . import sources

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Mapping
    from typing import Any

_MOST_WRAPPERS = 100


def find(name: str, module: str | None, path: str | None) -> Any:
    found: Any = _load_file(path) if path else _load_module(module or "")
    for part in name.split("."):
        try:
            found = getattr(found, part)
        except AttributeError:
            raise SystemExit(f"{path or module} has no function {name}{_suggest(part, found)}") from None
    if not callable(found):
        raise SystemExit(f"{name} in {path or module} is not a function: it is a {type(found).__name__}")
    return found


def _load_file(path: str) -> Any:
    if not os.path.isfile(path):
        raise SystemExit(f"the file {path} does not exist")
    path = os.path.abspath(path)
    sys.argv[0] = path
    sources.search_first([os.path.dirname(path)])
    try:
        return sources.load_file(path)
    except ImportError as error:
        if "no known parent package" not in str(error):
            raise
        raise ImportError(f"{error}; in place of `path`, write `call: package.module:function`") from error


def _load_module(name: str) -> Any:
    try:
        __import__(name)
    except ModuleNotFoundError as error:
        if f"{name}.".startswith(f"{error.name}."):
            raise SystemExit(f"no module named {error.name} for {sys.executable}") from None
        raise
    return sys.modules[name]


def _suggest(name: str, holder: object) -> str:
    from difflib import get_close_matches

    return "".join(f"; did you mean {near}?" for near in get_close_matches(name, dir(holder), n=1))


def wants_context(function: Any, positional: int, keywords: Collection[str]) -> bool:
    """Whether it has a parameter named `context` that the task's own arguments leave open."""
    if "context" in keywords or type(function) is BuiltinFunctionType:
        return False
    if type(function) is FunctionType and not function.__dict__:
        # The usual case, spared the 10 ms that importing `inspect` takes.
        code = function.__code__
        first_open = max(min(positional, code.co_argcount), code.co_posonlyargcount)
        return "context" in code.co_varnames[first_open : code.co_argcount + code.co_kwonlyargcount]
    import inspect

    try:
        signature = inspect.signature(function)
        filled = signature.bind_partial(*range(positional)).arguments
    except (TypeError, ValueError):
        return False
    parameter = signature.parameters.get("context")
    by_name = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
    return parameter is not None and parameter.kind in by_name and "context" not in filled


def asked_for(function: Any, offered: Mapping[str, Any]) -> dict[str, Any]:
    """The offered arguments that it names, or all of them if it takes `**kwargs`."""
    import inspect

    parameters = inspect.signature(function).parameters
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    return {name: value for name, value in offered.items() if takes_any or name in parameters}


def describe(function: Any) -> dict[str, Any]:
    """Where the code is that partials, decorators and callable objects lead to."""
    for _ in range(_MOST_WRAPPERS):
        inner = function.func if isinstance(function, partial) else getattr(function, "__wrapped__", None)
        if inner is None and hasattr(function, "__qualname__"):
            break
        function = type(function).__call__ if inner is None else inner
    body = function.__init__ if isinstance(function, type) else function  # type: ignore[misc]
    code = getattr(body, "__code__", None)
    module = getattr(function, "__module__", None)
    return {
        "func_module": module and str(module),
        "func_qualname": str(function.__qualname__),
        "func_source_path": code and code.co_filename,
        "func_source_line": code and code.co_firstlineno,
    }
