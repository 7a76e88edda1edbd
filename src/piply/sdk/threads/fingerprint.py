"""Digests of a call as it stands in memory: its code, and the variables and functions that this leads to.

Files cannot tell: a notebook has none, a closure holds values, and a file may be newer than its import.
"""

import dis
import hashlib
import os
import pickle
import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache, cached_property
from importlib.util import find_spec
from itertools import pairwise
from pathlib import PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any

from piply.fresh.code import looks_like_code
from piply.sdk.importable import is_library
from piply.supervisor.guest.failures import summarise

_UNTRACEABLE = frozenset({"globals", "eval", "exec", "__import__", "import_module"})
_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF", "LOAD_FROM_DICT_OR_GLOBALS")
_ATTRIBUTES = ("LOAD_METHOD", "LOAD_ATTR")
_LONGEST_SUFFIX = 10
_CACHED = type(cache(int))
_PLAIN = frozenset({int, float, bool, bytes, tuple, list, dict, type(None)})


class Fingerprint:
    def __init__(self, parts: Mapping[str, object]) -> None:
        self.digests: dict[str, str] = {}
        """By a name for people."""
        self.words: set[str] = set()
        """The strings in its code, such as the names of environment variables."""
        self.scripts: set[str] = set()
        """The strings and paths among its values that look like the name of a script."""
        self.doubt: str | None = None
        self._seen: dict[int, tuple[str, object]] = {}
        self._namesakes: Counter[str] = Counter()
        self._names: set[str] = set()
        self._modules: dict[ModuleType, set[str]] = {}
        """The user's own, each with the members that are digested."""
        for label, value in parts.items():
            self._add(label, value)
        while self._add_members():
            pass

    def _add(self, label: str, value: object) -> None:
        try:
            digest = self._digest(value)
        except Exception as error:
            self.doubt = self.doubt or f"{label} cannot be compared ({summarise(error)})"
        else:
            self.digests[label] = self.digests.get(label, "") + digest

    def _digest(self, value: object) -> str:
        sink = _Hashing()
        pickler = _Pickler(sink, 5)
        pickler.fast = True  # without a memo, equal values give equal bytes
        pickler.stand_in = self._meet
        pickler.dump(value)
        return sink.hash.hexdigest()

    def _meet(self, value: Any) -> object:
        if type(value) is not str and not isinstance(value, PurePath):
            return self._stand_in(value)
        if looks_like_code(str(value)[-_LONGEST_SUFFIX:]):
            self.scripts.add(str(value))
        return None

    def _stand_in(self, value: Any) -> object:
        """What to digest in place of a value that pickle would only name, or would write in any order."""
        if value is os.environ:  # the variables that its code names count, as in a process
            return "os.environ"
        if isinstance(value, FunctionType | type | ModuleType):
            if id(value) not in self._seen:
                name = getattr(value, "__qualname__", value.__name__)
                self._namesakes[name] += 1
                self._seen[id(value)] = f"{name} {self._namesakes[name]}", value
                self._enter(value)
            return self._seen[id(value)][0]
        if isinstance(value, CodeType):
            return self._meaning(value)
        if isinstance(value, set | frozenset):
            return sorted(map(self._digest, value))
        if isinstance(value, property):
            return value.fget, value.fset
        if isinstance(value, cached_property):
            return (value.func,)
        if isinstance(value, staticmethod | classmethod):
            return (value.__func__,)
        if type(value) is _CACHED:
            return (value.__wrapped__,)
        if callable(value) and "__wrapped__" in getattr(value, "__dict__", ()):
            self._add("what a decorator wraps", value.__wrapped__)
        return None

    def _enter(self, value: Any) -> None:
        if isinstance(value, FunctionType):
            self._function(value)
        elif not _is_own(value):
            self._add("the libraries that it uses", (getattr(value, "__module__", None), value.__name__))
        elif isinstance(value, type):
            members = {name: each for name, each in vars(value).items() if _is_authored(name, each)}
            self._add(f"the class {value.__qualname__}", (value.__bases__, members))
        else:
            self._modules.setdefault(value, set())
            self._names.update(vars(value))

    def _function(self, function: FunctionType) -> None:
        code, label = function.__code__, f"the function {function.__qualname__}"
        cells = {}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # not assigned yet
                cells[name] = cell.cell_contents
        if is_library(code.co_filename):
            self._add(label, (function.__module__, code, cells))
            return
        self._add(label, (code, function.__defaults__, function.__kwdefaults__, vars(function)))
        steps = [step for each in _nested(code) for step in dis.get_instructions(each)]
        steps = [step for step in steps if step.opname != "EXTENDED_ARG"]
        names = {name for each in _nested(code) for name in each.co_names}
        self._names |= names
        if untraceable := names & _UNTRACEABLE:
            self.doubt = self.doubt or f"{label} uses `{min(untraceable)}`"
        visible = {**function.__globals__, **cells}
        for name, is_whole in sorted(_variables_read(steps, visible).items()):
            if isinstance(visible[name], ModuleType) and _is_own(visible[name]) and not is_whole:
                self._modules.setdefault(visible[name], set())
            else:
                self._add(f"the variable {name} in memory", visible[name])
        for module in _own_imports(steps, function):
            self._modules.setdefault(module, set())

    def _add_members(self) -> bool:
        """Those that some code names, of the modules met so far. Says whether there were any."""
        wanted = self._names | self.words
        takes_any = not self._names.isdisjoint(("getattr", "vars", "__dict__"))
        found = [
            (module, name)
            for module, done in self._modules.items()
            for name in sorted(vars(module).keys() - done)
            if (takes_any or name in wanted) and not name.startswith("__")
        ]
        for module, name in found:
            self._modules[module].add(name)
            if isinstance(member := vars(module)[name], ModuleType) and _is_own(member):
                self._modules.setdefault(member, set())
            else:
                self._add(f"{module.__name__}.{name}", member)
        return bool(found)

    def _meaning(self, code: CodeType) -> object:
        """Without line numbers and the docstring."""
        steps = []
        for step in dis.get_instructions(code):
            is_constant = step.opcode in dis.hasconst and step.arg is not None
            argument = code.co_consts[step.arg or 0] if is_constant else step.arg
            self.words.update(_strings(argument))
            steps.append((step.opname, argument))
        names = code.co_names, code.co_varnames, code.co_freevars
        return steps, names, code.co_argcount, code.co_kwonlyargcount, code.co_exceptiontable


class _Hashing:
    def __init__(self) -> None:
        self.hash = hashlib.sha256()

    def write(self, data: Any) -> None:
        self.hash.update(data.raw() if isinstance(data, pickle.PickleBuffer) else data)


class _Pickler(pickle.Pickler):
    stand_in: Any

    def persistent_id(self, value: Any) -> Any:
        return None if type(value) in _PLAIN else self.stand_in(value)


def _strings(constant: object) -> Iterator[str]:
    if isinstance(constant, str):
        yield constant
    elif isinstance(constant, tuple | frozenset):
        for each in constant:
            yield from _strings(each)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _variables_read(steps: list[dis.Instruction], visible: dict[str, Any]) -> dict[str, bool]:
    """Each with whether it is used whole, not only for its attributes."""
    found: dict[str, bool] = {}
    for step, following in pairwise(steps):
        if step.opname in _LOADS and (name := step.argval) in visible:
            attribute = following.argval if following.opname in _ATTRIBUTES else None
            # A list that is only appended to decides nothing.
            if not (attribute == "append" and type(visible[name]) is list):
                found[name] = found.get(name, False) or attribute is None
    return found


def _own_imports(steps: list[dis.Instruction], function: FunctionType) -> Iterator[ModuleType]:
    """The user's modules that it imports in its body."""
    for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
        with suppress(ImportError, ValueError):  # it may be optional
            if step.opname == "IMPORT_NAME" and (level.argval or _is_own_package(step.argval)):
                yield __import__(step.argval, function.__globals__, None, members.argval or (), level.argval)


def _is_own_package(name: str) -> bool:
    """Told without importing it."""
    spec = find_spec(name.partition(".")[0])
    places = [spec.origin] if spec and spec.has_location else spec and spec.submodule_search_locations
    return any(not is_library(str(place)) for place in places or ())


def _is_own(value: type | ModuleType) -> bool:
    module = value if isinstance(value, ModuleType) else sys.modules.get(value.__module__)
    if module is None or module.__name__ == "__main__":
        return True
    place = vars(module).get("__file__") or next(iter(vars(module).get("__path__", ())), None)
    return bool(place) and not is_library(str(place))


def _is_authored(name: str, member: object) -> bool:
    """Not what Python, `abc`, `dataclasses` or `enum` keep in a class."""
    is_bookkeeping = name == "_abc_impl" or (name.startswith("_") and name.endswith("_"))
    is_slot = type(member).__name__ in ("member_descriptor", "getset_descriptor", "_tuplegetter")
    return not is_slot and (not is_bookkeeping or isinstance(member, FunctionType))
