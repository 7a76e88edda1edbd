"""A call that does not stand alone: it has a group, ephemeral functions, products or a debugger."""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from types import SimpleNamespace

from .. import marks, wire
from . import functions, outputs, products, shutdown, sources
from .call import Call, holder_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def serve(channel: int, request: dict[str, Any]) -> int:
    """Run one call, or a group's members until the last has succeeded or the supervisor hangs up."""
    memory: dict[str, object] = {}
    pid = os.getpid()
    while True:
        code = Host(channel, SimpleNamespace(**request), memory).run()
        member = request["extras"].get("member")
        if not member or (member["last"] and code == 0) or os.getpid() != pid:
            return code
        shutdown.flush_open_files()
        marks.wear(request["resting_mark"])  # What a failed member left running is killed, but not this.
        try:
            wire.write_all(channel, wire.frame(("resting", code)))
            request = wire.receive(channel)
        except (ConnectionError, EOFError):
            return code


class _Sharer(Call):
    """A function whose context holds values from this process's memory."""

    host: Host

    def _move_in(self) -> None:
        os.environ.clear()
        super()._move_in()

    def _invoke(self) -> object:
        self._provide(self._request.extras.get("ephemerals", ()))
        return super()._invoke()

    def _provide(self, names: list[str]) -> None:
        ran = [self.host.provide(name) for name in names]
        if any(ran):
            self._move_in()

    def _context(self) -> dict[str, Any]:
        request = self._request
        live = request.extras.get("live", ())
        self._provide([name for _, name in live])
        values = {**self.host.memory, **self.host.passing}
        held = {tuple(path): values[name] for path, name in live if name in values}
        request.pickled = [entry for entry in request.pickled if tuple(entry[0]) not in held]
        context = super()._context()
        for path, name in live:
            if name in values:
                holder_of(context, path)[path[-1]] = values[name]
            elif path[-1] not in holder_of(context, path) and path[-1] not in request.withheld:
                raise SystemExit(f"the value of {name} is no longer in its group's memory")
        return context


class _Inner(_Sharer):
    """A function that runs inside another task, which speaks for it."""

    def _tell(self, kind: str, content: object) -> None:
        return

    def evaluate(self) -> object:
        try:
            self._move_in()
            return self._invoke()
        except SystemExit as stop:
            if stop.code:
                raise
            return None


class Host(_Sharer):
    """The task itself."""

    def __init__(self, channel: int, request: SimpleNamespace, memory: dict[str, object]) -> None:
        super().__init__(channel, request)
        self.host = self
        self.memory = memory
        """What the members of its group have returned."""
        self.passing: dict[str, object] = {}
        """What ephemeral functions have returned, for this task alone."""
        self._inner = {job["env"]["PIPLY_TASK_ID"]: job for job in request.inner}
        jobs = [job["action"] for job in request.inner] + [vars(request)]
        self._ephemerals = {name for job in jobs for name in job["extras"].get("ephemerals", ())}
        self._inside: str | None = None

    def _invoke(self) -> object:
        request, extras = self._request, self._request.extras
        if "products" in extras:  # A misspelt name is better found before the work than after it.
            # The function first, to keep its module's name.
            functions.find(request.function, request.module, request.path)
            argv = sys.argv[:]
            for key in extras.keys() & {"serializer", "unserializer"}:
                products.find(extras[key])
            sys.argv[:] = argv
            sources.search_first(request.import_paths)
        return super()._invoke()

    def provide(self, name: str) -> bool:
        """Run a function that came with this task, unless its value is at hand. Says whether it ran."""
        values = self.passing if name in self._ephemerals else self.memory
        if name in values or name not in self._inner:
            return False
        if values is self.memory:
            self._complain(f"piply: the value of {name} was only in memory, so {name} runs again here\n")
        job = self._inner[name]
        fields = {**job["action"], **job["context"], "cwd": job["cwd"], "env": job["env"]}
        inner = _Inner(self._channel, SimpleNamespace(**{**vars(self._request), **fields}))
        inner.host = self
        outer, self._inside = self._inside, name
        values[name] = inner.evaluate()
        self._inside = outer
        return True

    def _tell(self, kind: str, content: object) -> None:
        if kind == "raised" and self._inside:
            content = f"in {self._inside}: {content}"
        super()._tell(kind, content)

    def _store(self, value: object) -> dict[str, Any]:
        request, extras = self._request, self._request.extras
        name, member = request.env["PIPLY_TASK_ID"], extras.get("member")
        if "products" in extras:
            if products.write(value, extras["products"], extras.get("serializer")):
                self.memory[name] = value
            return products.as_output(extras["products"], extras.get("unserializer"), request.state)
        if not member:
            return super()._store(value)
        stored = self._store_for_others(value, member)
        self.memory[name] = value
        return stored

    def _store_for_others(self, value: object, member: dict[str, Any]) -> dict[str, Any]:
        """A value that only its group needs is stored if that is cheap, which spares it a second run."""
        request, outsider = self._request, member["wanted_by"]
        try:
            only_inline = not (outsider or member["leaf"])
            return outputs.store(value, request.state, request.output_file, only_inline=only_inline)
        except SystemExit as refusal:
            if outsider:
                raise SystemExit(f"{outsider}, outside its group, depends on it, but {refusal}") from None
        with suppress(OSError):
            os.unlink(os.path.join(request.state, request.output_file))
        return {"shown": f"<{type(value).__name__}, kept in its group's memory>"}

    def _raised(self, error: BaseException) -> int:
        code = super()._raised(error)
        if "debug" in self._request.extras and os.getpid() == self._pid:
            self._tell("debugging", None)
            try:
                self._debug(error, self._request.extras["debug"])
            except Exception as problem:
                self._complain(f"piply: this failure cannot be debugged: {problem}\n")
        return code

    def _debug(self, error: BaseException, wish: str) -> None:
        from . import debugger, wreck

        request = self._request
        if wish == "later":
            wreck.save(error, os.path.join(request.state, request.wreck_file), request.secrets)
            self._tell("details", {"debug_python": sys.executable})
        else:
            debugger.visit(error, request.state, wish, request.env["PIPLY_TASK_ID"])
