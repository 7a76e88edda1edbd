"""Saves a failure's frames, without secrets, and brings them back as a traceback that pdb can walk."""

from __future__ import annotations

import io
import linecache
import os
import pickle
import sys
import traceback
from contextlib import suppress
from importlib import import_module
from types import ModuleType, TracebackType

from ..masking import Masker, mask
from . import failures, sources

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from types import FrameType
    from typing import Any

    Saved = tuple[str, Any, str]
    """How a value is kept, its content, and the text that stands in for it."""

_LARGEST_VALUE = 1 << 26
_LARGEST_WRECK = 1 << 30
_LONGEST_TEXT = 2000


def save(error: BaseException, path: str, secrets: Sequence[str]) -> None:
    packer = _Packer(secrets)
    frames = list(traceback.walk_tb(failures.own_frames(error)))
    files = {frame.f_code.co_filename for frame, _ in frames}
    wreck = {
        "report": mask(failures.format_traceback(error), secrets),
        # The innermost first: if room runs out, it is the callers that go without.
        "frames": [packer.frame(frame, line) for frame, line in reversed(frames)],
        "sources": {file: mask("".join(linecache.getlines(file)), secrets) for file in files},
        "folder": mask(os.getcwd(), secrets),
        "import_paths": [mask(str(folder), secrets) for folder in sys.path],
    }
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(os.open(f"{path}.new", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        pickle.dump(wreck, file)
    os.replace(f"{path}.new", path)


def load(path: str) -> tuple[str, TracebackType | None]:
    """The traceback as text, and as frames."""
    with open(path, "rb") as file:
        wreck = pickle.load(file)
    sources.search_first(wreck["import_paths"])
    with suppress(OSError):
        os.chdir(wreck["folder"])
    frames: TracebackType | None = None
    values: dict[int, object] = {}
    for saved in wreck["frames"]:
        frame = _rebuild(saved, values)
        frames = TracebackType(frames, frame, frame.f_lasti, saved["line"])
    for name, text in wreck["sources"].items():  # Without a time, it is never read from the disk again.
        linecache.cache[name] = (len(text), None, text.splitlines(keepends=True), name)
    return wreck["report"], frames


class _Packer:
    def __init__(self, secrets: Sequence[str]) -> None:
        self._secrets = secrets
        self._wide = [each.encode(code, "replace") for each in secrets for code in ("utf-16-le", "utf-32-le")]
        self._room = _LARGEST_WRECK
        self._packed: dict[int, tuple[object, Saved]] = {}

    def frame(self, frame: FrameType, line: int) -> dict[str, Any]:
        code = frame.f_code
        used = {name: frame.f_globals[name] for name in code.co_names if name in frame.f_globals}
        own = {name: value for name, value in frame.f_locals.items() if not name.startswith("__")}
        return {
            "file": code.co_filename,
            "function": code.co_name,
            "first_line": code.co_firstlineno,
            "line": line or code.co_firstlineno,
            "locals": {name: self._once(value) for name, value in own.items()},
            "globals": {name: self._once(value) for name, value in used.items()},
        }

    def _once(self, value: object) -> Saved:
        if id(value) not in self._packed:
            self._packed[id(value)] = value, self._pack(value)
        return self._packed[id(value)][1]

    def _pack(self, value: object) -> Saved:
        if isinstance(value, ModuleType):
            return "module", value.__name__, f"<module {value.__name__}>"
        try:
            sink = _Capped(min(self._room, _LARGEST_VALUE))
            _MaskingPickler(sink, self._secrets).dump(value)
        except Exception:
            return "text", None, self._describe(value)
        data = sink.getvalue()
        # A secret may also lie in a buffer, an array or an object's own encoding.
        if Masker(self._secrets).feed(data, final=True) != data or any(each in data for each in self._wide):
            return "text", None, f"<{type(value).__name__}, not saved because it holds a secret>"
        self._room -= len(data)
        return "pickle", data, f"<{type(value).__name__}, which cannot be loaded here>"

    def _describe(self, value: object) -> str:
        """Its repr may show part of a secret, cut or wrapped, which no mask would find."""
        if not self._secrets:
            with suppress(Exception):
                return repr(value)[:_LONGEST_TEXT]
        return f"<{type(value).__name__}, which could not be saved>"


class _Capped(io.BytesIO):
    def __init__(self, limit: int) -> None:
        self._limit = limit

    def write(self, data: Any) -> int:
        if self.tell() + memoryview(data).nbytes > self._limit:
            raise OverflowError
        return super().write(data)


class _MaskingPickler(pickle.Pickler):
    """Masks text wherever it lies, so that a dict with one password in it is still a dict."""

    def __init__(self, file: io.BytesIO, secrets: Sequence[str]) -> None:
        super().__init__(file, 4)
        self._secrets = secrets

    def persistent_id(self, value: Any) -> str | None:
        if type(value) is str and any(secret in value for secret in self._secrets):
            return mask(value, self._secrets)
        return None


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, masked: Any) -> Any:
        return masked


class _StandIn:
    def __init__(self, text: str) -> None:
        self._text = text

    def __repr__(self) -> str:
        return self._text


def _unpack(saved: Saved) -> object:
    kind, content, text = saved
    with suppress(Exception, SystemExit):
        if kind == "module":
            return import_module(content)
        if kind == "pickle":
            return _Unpickler(io.BytesIO(content)).load()
    return _StandIn(text)


def _rebuild(saved: Mapping[str, Any], values: dict[int, object]) -> FrameType:
    """A real frame, of code that does nothing, with the name, line and variables of the saved one."""

    def unpacked(variables: Mapping[str, Saved]) -> dict[str, object]:
        values.update({id(each): _unpack(each) for each in variables.values() if id(each) not in values})
        return {name: values[id(each)] for name, each in variables.items()}

    code = compile("\n" * (saved["line"] - saved["first_line"]) + "1 / 0", saved["file"], "exec")
    code = code.replace(co_name=saved["function"], co_firstlineno=saved["first_line"])
    try:
        exec(code, unpacked(saved["globals"]), unpacked(saved["locals"]))
    except ZeroDivisionError as stop:
        return list(traceback.walk_tb(stop.__traceback__))[-1][0]
    raise AssertionError
