"""One call, in a fork of its own: takes its request, runs the function, and says how that went."""

from __future__ import annotations

import json
import os
import sys
from contextlib import suppress
from types import CoroutineType, SimpleNamespace

from .. import marks, wire
from . import failures, functions, outputs, shutdown, sources

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

_REHEARSALS = 10


def serve(channel: int) -> int:
    """Gives the process's exit code."""
    if "numpy.random" in sys.modules:  # `random` reseeds itself after a fork.
        sys.modules["numpy.random"].seed()
    try:
        wire.write_all(channel, wire.frame(os.getpid()))
        request = wire.receive(channel)
    except (ConnectionError, EOFError):  # It was a spare that nobody needed.
        return 0
    if request["extras"]:
        from . import company

        code = company.serve(channel, request)
    else:
        code = Call(channel, SimpleNamespace(**request)).run()
    shutdown.finish()
    return code


def rehearse() -> None:
    """Make a few calls in the helper itself.

    What the interpreter sets up on first use (symbols, caches, specialised bytecode) then exists before
    the fork, which takes a sixth off a small call.
    """
    script = os.path.join(os.path.dirname(__file__), "understudy.py")
    request = SimpleNamespace(function="act", module=None, path=script, args=(), kwargs={}, import_paths=())
    vars(request).update(cwd=".", env={}, unset=(), mark=None, bytecode={}, state="", output_file="")
    request.extras = {}
    path, argv = sys.path[:], sys.argv[:]
    with open(os.devnull, "wb") as nobody:
        for _ in range(_REHEARSALS):
            Call(nobody.fileno(), request).run()
            sys.modules.pop("understudy", None)
    sys.path[:], sys.argv[:] = path, argv
    os.environ.pop("PWD", None)
    sources.local_modules.clear()


def holder_of(context: dict[str, Any], path: Sequence[str]) -> dict[str, Any]:
    """The dict in which a key path ends."""
    for parent in path[:-1]:
        context = context.setdefault(parent, {})
    return context


class Call:
    def __init__(self, channel: int, request: SimpleNamespace) -> None:
        self._channel = channel
        self._request = request
        self._pid = os.getpid()

    def run(self) -> int:
        try:
            self._move_in()
            value = self._invoke()
            if os.getpid() == self._pid:
                self._tell("returned", self._store(value))
        except SystemExit as stop:
            return self._stopped(stop.code)
        except BaseException as error:
            return self._raised(error)
        return 0

    def _store(self, value: object) -> dict[str, Any]:
        return outputs.store(value, self._request.state, self._request.output_file)

    def _tell(self, kind: str, content: object) -> None:
        if os.getpid() == self._pid:  # The function may have forked.
            wire.write_all(self._channel, wire.frame((kind, content)))

    def _move_in(self) -> None:
        request = self._request
        for name in request.unset:
            os.environ.pop(name, None)
        for name, value in {**request.env, "PWD": request.cwd, **marks.wear(request.mark)}.items():
            os.environ[name] = value
        sources.lent.update(request.bytecode)
        os.chdir(request.cwd)
        sources.search_first(request.import_paths)

    def _invoke(self) -> object:
        request = self._request
        function = functions.find(request.function, request.module, request.path)
        if sources.unsaved:
            self._tell("bytecode", sources.unsaved)
        self._tell("details", functions.describe(function))
        if "offered" in request.extras:
            request.kwargs.update(functions.asked_for(function, request.extras["offered"]))
        if functions.wants_context(function, len(request.args), request.kwargs):
            request.kwargs["context"] = self._context()
        try:
            value = function(*request.args, **request.kwargs)
            if isinstance(value, CoroutineType):
                import asyncio

                value = asyncio.run(value)
        finally:
            request.kwargs.clear()
        return value

    def _context(self) -> dict[str, Any]:
        """An output that will not load here fails only the function that asks for it."""
        context: dict[str, Any] = json.loads(self._request.json)
        values: dict[tuple[bytes | None, str | None], object] = {}
        unserializer = self._request.extras.get("unserializer")
        for path, inline, file in self._request.pickled:
            holder, key = holder_of(context, path), path[-1]
            try:
                if (inline, file) not in values:
                    values[inline, file] = outputs.load(inline, file, self._request.state, unserializer)
                holder[key] = values[inline, file]
            except Exception as error:
                holder.pop(key, None)
                why = f"the output of {key} cannot be loaded here ({failures.summarise(error)})"
                self._request.withheld[key] = why
                print(f"piply: {why}", file=sys.stderr)
        return context

    def _stopped(self, code: object) -> int:
        if code is None or code == 0:
            self._tell("returned", self._store(None))
            return 0
        if isinstance(code, int):
            self._tell("raised", f"exited with code {code:d}")
            return code % 256 or 1
        self._complain(f"{code}\n")
        self._tell("details", {"error": str(code)})
        self._tell("raised", str(code).strip() or "exited with code 1")
        return 1

    def _raised(self, error: BaseException) -> int:
        summary, trace = failures.summarise(error), failures.format_traceback(error)
        missing = error.args[0] if isinstance(error, KeyError) and error.args else None
        if isinstance(missing, str) and missing in self._request.withheld:
            summary += f": {self._request.withheld[missing]}"
            trace += f"{self._request.withheld[missing]}\n"
        self._complain(trace)
        self._tell("details", {"error": summary, "traceback": trace})
        self._tell("raised", summary)
        return 1

    def _complain(self, text: str) -> None:
        """Past `sys.stderr`, which the function may have replaced."""
        with suppress(OSError):
            wire.write_all(2, text.encode(errors="backslashreplace"))
