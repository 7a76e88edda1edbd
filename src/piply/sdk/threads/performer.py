"""Carries out attempts on the calling thread, and says how each ended as any executor does."""

import logging
from collections.abc import Collection, Mapping
from contextlib import suppress
from types import CoroutineType
from typing import TYPE_CHECKING, Any

from piply.errors import PiplyError
from piply.plan import graph, groups
from piply.plan.graph import Node
from piply.sdk.blueprint import LIVE, Call
from piply.sdk.threads.setting import Setting, Stage
from piply.supervisor.guest import failures, functions, products
from piply.supervisor.protocol import Exit

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

    from piply.sdk.threads.freshness import Freshness

_SUCCESS = Exit("", "success")
_DEFERRED = Exit("", "success", "ephemeral: it runs inside each task that needs it")


class Performer:
    def __init__(self, stage: Stage, selected: Collection[int] | None, freshness: "Freshness | None") -> None:
        self._stage, self._freshness = stage, freshness
        self._loops: set[AbstractEventLoop] = set()
        self._in_groups: dict[str, dict[str, Any]] = {}
        """What members returned before a serializer took it."""
        nodes = stage.blueprint.nodes
        self._inside: dict[int, list[int]] = {}
        """The ephemeral functions of each task, in start order."""
        if not stage.blueprint.is_bare and any(node.task.get("ephemeral") for node in nodes):
            rank = {each: rank for rank, each in enumerate(graph.start_order(nodes))}
            for each in selected or range(len(nodes)):
                self._inside[each] = sorted(groups.ephemerals(nodes, nodes[each]), key=rank.__getitem__)
        self._deferred = set().union(*self._inside.values())
        self._provided: set[int] = set()

    def perform(self, node: Node) -> Exit:
        task, setting = node.task, None
        try:
            if self._stage.blueprint.is_bare:
                self._stage.values[node.id] = self._invoke(self._stage.blueprint.live[task["function"]], node)
                return _SUCCESS
            passing = dict(self._in_groups.get(task.get("group", ""), ()))
            return self._attend(setting := Setting(self._stage, node, passing), passing)
        except BaseException as error:
            return self._failure(setting or Setting(self._stage, node), error)

    def perform_hook(self, node: Node, offered: Mapping[str, Any]) -> Exit:
        setting = Setting(self._stage, node._replace(position=-1))
        try:
            call = self._found(setting)
            self._invoke(call._replace(kwargs=functions.asked_for(call.function, offered)), node, setting)
        except BaseException as error:
            return self._failure(setting, error)
        return _SUCCESS

    def nudge(self) -> None:
        for loop in list(self._loops):
            with suppress(RuntimeError):  # it has just closed
                loop.call_soon_threadsafe(bool)

    def _attend(self, setting: Setting, passing: dict[str, Any]) -> Exit:
        node = setting.node
        self._stage.exceptions.pop(node.id, None)
        if "run_if" in node.task:
            from piply.tasks.prepare import unmet_condition

            if skip := unmet_condition(node.task, setting.scope):
                return Exit("", "skipped", skip.reason)
        if node.position in self._deferred:
            self._provided.add(node.position)
            return _DEFERRED
        call = self._found(setting)
        if self._freshness and node.task.get("products"):
            return self._freshness.attend(setting, lambda: self._make(setting, call, passing))
        self._make(setting, call, passing)
        return _SUCCESS

    def _found(self, setting: Setting) -> Call:
        call = setting.call()
        if setting.node.task.get("module") != LIVE:
            self._stage.called[setting.node.id] = call
        return call

    def _make(self, setting: Setting, call: Call, passing: dict[str, Any]) -> None:
        node, stage = setting.node, self._stage
        for position in filter(self._provided.__contains__, self._inside.get(node.position, ())):
            inner = Setting(stage, stage.blueprint.nodes[position], passing)
            setting.inside = inner.node.id
            try:
                passing[inner.node.id] = self._invoke(self._found(inner), inner.node, inner)
            finally:
                if "scope" in vars(inner):
                    setting.scope.hidden.update(inner.scope.hidden)
        setting.inside = None
        held = setting.in_products() if node.task.get("products") else None
        serializer = setting.helper("serializer") if held else None
        value = self._invoke(call, node, setting)
        if held and serializer and value is not None:
            products.serialize(value, held.products, serializer)
            if "group" in node.task:
                self._in_groups.setdefault(node.task["group"], {})[node.id] = value
        stage.values[node.id] = held or value

    def _invoke(self, call: Call, node: Node, setting: Setting | None = None) -> Any:
        function, args, kwargs = call
        if functions.wants_context(function, len(args), kwargs):
            kwargs = {**kwargs, "context": (setting or Setting(self._stage, node)).context()}
        try:
            value = function(*args, **kwargs)
            return self._awaited(value) if type(value) is CoroutineType else value
        except SystemExit as stop:
            if stop.code:
                raise
            return None

    def _awaited(self, coroutine: Any) -> Any:
        import asyncio

        with asyncio.Runner() as runner:
            self._loops.add(loop := runner.get_loop())
            try:
                return runner.run(coroutine)
            finally:
                self._loops.discard(loop)

    def _failure(self, setting: Setting, error: BaseException) -> Exit:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_globals.get("__name__", "").startswith("piply."):
            frames = frames.tb_next
        trace = failures.format_traceback(error.with_traceback(frames))
        summary = f"in {setting.inside}: {_summary(error)}" if setting.inside else _summary(error)
        if isinstance(error, KeyError) and (why := setting.withheld.get(str(error).strip("'"))):
            summary, trace = f"{summary}: {why}", f"{trace}{why}\n"
        with suppress(PiplyError, OSError):  # then no secret was read either
            summary, trace = map(setting.scope.mask, (summary, trace))
        if not isinstance(error, KeyboardInterrupt):
            self._stage.exceptions[setting.node.id] = error
            logging.getLogger("piply").warning("%s failed\n%s", setting.node.id, trace.rstrip())
        return Exit("", "failed", summary, details={"error": summary, "traceback": trace})


def _summary(error: BaseException) -> str:
    if isinstance(error, SystemExit) and isinstance(error.code, int):
        return f"exited with code {error.code:d}"
    return str(error) if isinstance(error, SystemExit | PiplyError) else failures.summarise(error)
