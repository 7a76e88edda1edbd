"""Turns a return value into the fields of an `Output`, and earlier outputs back into values.

A pickle is followed by a footer, which `pickle` itself ignores: the files of the user's own modules.
With it a later task finds a class that was defined in a script that is not on its `sys.path`.
"""

from __future__ import annotations

import io
import json
import os
import pickle
import sys

from .. import wire
from . import failures, sources

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import IO, Any

PRODUCT_PREFIX = b"product "
"""Starts what stands in place of a pickle when the value lies in the task's products."""
_JSON_LIMIT = 1 << 20
_INLINE_LIMIT = 1 << 16
_PICKLE_LIMIT = 1 << 30
_PROTOCOL = 5
_FOOTER_SIZE = 4
_SCALARS = frozenset({int, float, bool, type(None)})


def store(value: object, state: str, file: str, *, only_inline: bool = False) -> dict[str, Any]:
    if getattr(type(value), "__piply_cut__", False):  # A built-in task type's result that passed its cap.
        return {"cut": True, "shown": str(value)}
    text, exact = as_json(value)
    if exact:
        return {"json": text}
    sink = _Sink(os.path.join(state, file), _INLINE_LIMIT if only_inline else _PICKLE_LIMIT)
    try:
        pickle.dump(value, sink, _PROTOCOL)
        sink.write(_footer(state))
        inline = sink.finish()
    except OSError as error:
        raise SystemExit(f"its return value could not be stored: {error.strerror or error}") from None
    except Exception as error:
        problem = failures.summarise(error)
        raise SystemExit(f"its return value cannot be pickled ({problem}); return plain data") from None
    shown = None if text else _show(value, sink.size)
    return {"json": text, "pickle": inline, "file": None if inline else file, "shown": shown}


def load(inline: bytes | None, file: str | None, state: str, unserializer: Any = None) -> object:
    if inline and inline.startswith(PRODUCT_PREFIX):
        from . import products

        return products.read(inline, state, unserializer)
    with open(os.path.join(state, file), "rb") if file else io.BytesIO(inline or b"") as source:
        return _Unpickler(source, state).load()


def as_json(value: object) -> tuple[str | None, bool]:
    """Its JSON, if it has any within the limit, and whether that brings it back unchanged."""
    fits, exact = _survey(value)
    if not fits:
        return None, False
    try:
        text = _ENCODER.encode(value)
    except (TypeError, ValueError, RecursionError):
        return None, False
    data = text.encode(errors="backslashreplace")  # Which is also JSON's spelling of a surrogate.
    return (data.decode(), exact) if len(data) <= _JSON_LIMIT else (None, False)


def _survey(value: object) -> tuple[bool, bool]:
    """Whether it may fit, and is all JSON's own types. Gives up early on what is huge or circular."""
    room, exact = _JSON_LIMIT, True
    pending = [value]
    while pending:
        item = pending.pop()
        if type(item) in _SCALARS:
            continue
        exact = exact and type(item) in (str, list, dict)
        if isinstance(item, (str, list, tuple, dict)):
            room -= len(item) * (1 if isinstance(item, str) else 2)
            if room < 0:
                return False, False
        if isinstance(item, dict):
            exact = exact and all(type(key) is str for key in item)
            pending.extend(item.values())
        elif isinstance(item, (list, tuple)):
            pending.extend(item)
    return True, exact


def _spell(value: Any) -> object:
    """The JSON form of the scalars that have an obvious one, for `{outputs.TASK.key}`."""
    families = {kind.__module__.partition(".")[0] for kind in type(value).__mro__}
    if "datetime" in families and hasattr(value, "isoformat"):
        return value.isoformat()
    if families & {"decimal", "uuid", "pathlib"}:
        return str(value)
    if "numpy" in families and isinstance(value, sys.modules["numpy"].generic):
        return value.item()
    raise TypeError


_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=_spell)


def _show(value: object, size: int) -> str:
    summary = f"<{type(value).__name__}, {size:,} bytes>"
    try:
        return repr(value)[:_JSON_LIMIT] if size <= _JSON_LIMIT else summary
    except Exception:
        return summary


def _footer(state: str) -> bytes:
    # Relative, so that the project can be moved.
    origins = {name: os.path.relpath(path, state) for name, path in sources.local_modules.items()}
    data = json.dumps(origins).encode()
    return data + len(data).to_bytes(_FOOTER_SIZE, "little")


class _Sink:
    """Keeps a small pickle in memory and streams a large one to its file."""

    def __init__(self, path: str, limit: int) -> None:
        self.size = 0
        self._limit = limit
        self._path = path
        self._target: IO[bytes] = io.BytesIO()

    def write(self, data: Any) -> None:
        self.size += memoryview(data).nbytes
        if self.size > self._limit:
            raise SystemExit("its return value is over the limit of 1 GB; write a file and return its path")
        if self.size > _INLINE_LIMIT and isinstance(self._target, io.BytesIO):
            os.makedirs(os.path.dirname(self._path), exist_ok=True)
            start = self._target.getvalue()
            self._target = open(self._path, "wb")  # noqa: SIM115
            self._target.write(start)
        self._target.write(data.raw() if isinstance(data, pickle.PickleBuffer) else data)

    def finish(self) -> bytes | None:
        """The pickle, unless it went to the file, which is then durable."""
        if isinstance(self._target, io.BytesIO):
            return self._target.getvalue()
        with self._target:
            self._target.flush()
            os.fsync(self._target.fileno())
        run_folder = os.path.dirname(self._path)
        wire.sync_folder(run_folder)
        wire.sync_folder(os.path.dirname(run_folder))
        return None


class _Unpickler(pickle.Unpickler):
    def __init__(self, source: IO[bytes], state: str) -> None:
        source.seek(-_FOOTER_SIZE, os.SEEK_END)
        size = int.from_bytes(source.read(), "little")
        source.seek(-_FOOTER_SIZE - size, os.SEEK_END)
        self._origins = json.loads(source.read(size))
        self._state = state
        source.seek(0)
        super().__init__(source)

    def find_class(self, module: str, name: str) -> Any:
        if module in self._origins:
            path = os.path.normpath(os.path.join(self._state, self._origins[module]))
            module = sources.load_origin(module, path)
        return super().find_class(module, name)
