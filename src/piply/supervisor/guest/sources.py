"""Imports users' code, always as it is on disk now."""

from __future__ import annotations

import marshal
import os
import sys
from contextlib import suppress
from importlib import import_module, util
from importlib.machinery import SourceFileLoader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from types import CodeType, ModuleType

_CHECKED_BY_HASH = (0b11).to_bytes(4, "little")
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_get_code_by_mtime = SourceFileLoader.get_code

local_modules: dict[str, str] = {}
"""The file of each module that was loaded from outside the interpreter's own folders."""
unsaved: dict[str, bytes] = {}
"""Bytecode, by source file, that could not go to `__pycache__`. The supervisor lends it to later calls."""
lent: dict[str, bytes] = {}


def holds_packages(path: str) -> bool:
    return "/site-packages" in path or "/dist-packages" in path


def install(on_load: Callable[[str], None] | None) -> None:
    """Check users' bytecode by hash: a timestamp misses an edit of the same size in the same second."""

    def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
        path = os.fspath(loader.path)
        if holds_packages(path) or path.startswith(_STANDARD_LIBRARY) or name.startswith("_piply."):
            return _get_code_by_mtime(loader, name)
        if on_load:
            on_load(path)
        local_modules[name] = path
        return _get_code_by_hash(loader, path)

    SourceFileLoader.get_code = get_code  # type: ignore[assignment,method-assign]


def _get_code_by_hash(loader: SourceFileLoader, path: str) -> CodeType:
    source = loader.get_data(path)
    header = util.MAGIC_NUMBER + _CHECKED_BY_HASH + util.source_hash(source)
    cache = util.cache_from_source(path)
    with suppress(OSError, EOFError, ValueError):
        cached = lent.get(path) or loader.get_data(cache)
        if cached.startswith(header):
            code: CodeType = marshal.loads(cached[len(header) :])
            if code.co_filename == path:
                return code
    code = compile(source, path, "exec", dont_inherit=True)
    compiled = header + marshal.dumps(code)
    if sys.dont_write_bytecode or not os.access(os.path.dirname(path), os.W_OK):
        unsaved[path] = compiled
    else:
        loader.set_data(cache, compiled, _mode=os.stat(path).st_mode | 0o200)
    return code


def search_first(folders: Sequence[str]) -> None:
    sys.path[:] = dict.fromkeys([*folders, *sys.path])


def load_file(path: str) -> ModuleType:
    """Under the name that `import` would give it, if free: its neighbours and `multiprocessing` use that."""
    name = os.path.splitext(os.path.basename(path))[0]
    if "." in name or (name in sys.modules and not _is_from(name, path)):
        name = _private_name(path)
    return sys.modules.get(name) or _execute(name, path)


def load_origin(name: str, path: str) -> str:
    """Load the module that an earlier task knew as `name`, and give its name here."""
    if _is_from(name, path) or not os.path.exists(path):
        return name
    # Its own imports were found from the folder that holds its top package.
    root = path
    for _ in range(name.count(".") + 1 + path.endswith("/__init__.py")):
        root = os.path.dirname(root)
    if root not in sys.path:
        sys.path.append(root)
    with suppress(ImportError, ValueError):
        found = util.find_spec(name)
        if found and found.origin and _same_file(found.origin, path):
            return import_module(name).__name__
    # A task that passed the value on may have known this module by another name.
    if loaded := [each for each in local_modules if _is_from(each, path)]:
        return loaded[0]
    private = _private_name(path)
    if private not in sys.modules:
        _execute(private, path)
    return private


def _is_from(name: str, path: str) -> bool:
    return name in sys.modules and name in local_modules and _same_file(local_modules[name], path)


def _same_file(one: str, other: str) -> bool:
    return one == other or os.path.realpath(one) == os.path.realpath(other)


def _private_name(path: str) -> str:
    stem = os.path.basename(path).partition(".")[0]
    return f"{stem}_{util.source_hash(os.fsencode(os.path.realpath(path))).hex()}"


def _execute(name: str, path: str) -> ModuleType:
    loader = SourceFileLoader(name, path)
    spec = util.spec_from_file_location(name, path, loader=loader)
    assert spec
    module = sys.modules[name] = util.module_from_spec(spec)
    loader.exec_module(module)
    return module
