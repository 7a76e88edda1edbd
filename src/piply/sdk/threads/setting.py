"""What a function on a thread is given: its values, its arguments and its context."""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from piply.manifest.scalars import split_function
from piply.plan.graph import Node
from piply.runner.lineage import Lineage
from piply.sdk.blueprint import LIVE, Blueprint, Call
from piply.sdk.keys import Function
from piply.supervisor.guest import failures, functions, outputs, products, sources
from piply.supervisor.protocol import Output
from piply.tasks.attempt import Attempt

if TYPE_CHECKING:
    from piply.runner.attempts import Attempts
    from piply.tasks.host import Host, HostScope

_IMPORTING = threading.RLock()


class InProducts(NamedTuple):
    """Stands for a value that lies in a task's products."""

    products: list[str | dict[str, str]]
    unserializer: Function | None

    def read(self, fallback: Function | None = None) -> Any:
        return products.unserialize(self.products, self.unserializer or fallback)


class Stage:
    """What the tasks of one run share. All that a bare function does not need is made on first use."""

    def __init__(
        self, blueprint: Blueprint, attempts: "Callable[[], Attempts]", artifacts: Path | None
    ) -> None:
        self.blueprint = blueprint
        self.artifacts = artifacts
        self.values: dict[str, Any] = {}
        """What each task returned, as it is."""
        self.exceptions: dict[str, BaseException] = {}
        self.called: dict[str, Call] = {}
        """The functions that were found by name."""
        self._make_attempts = attempts
        self._lock = threading.RLock()

    @cached_property
    def attempts(self) -> "Attempts":
        return self._make_attempts()

    @cached_property
    def host(self) -> "Host":
        from piply.tasks.host import Host

        return Host(self.blueprint.folder, os.environ)

    @cached_property
    def _lineage(self) -> Lineage[Node]:
        # Nodes, not values: its memory of earlier answers must hold for what only some tasks can see.
        return Lineage(self.blueprint.nodes, {node.id: node for node in self.blueprint.nodes})

    def attempt(self, node: Node) -> Attempt:
        with self._lock:
            return self.attempts.of(node, "")

    def ancestors(self, node: Node) -> tuple[dict[str, Node], dict[str, dict[str, Node]]]:
        if not node.needs:
            return {}, {}
        with self._lock:
            return self._lineage.visible(node)


class Setting:
    """One attempt's view of its run."""

    def __init__(self, stage: Stage, node: Node, passing: Mapping[str, Any] = {}) -> None:
        """`passing` holds the values that are for this attempt alone."""
        self.stage, self.node, self._passing = stage, node, passing
        self.withheld: dict[str, str] = {}
        """Why its context lacks a key."""
        self.inside: str | None = None
        """The ephemeral function that is running within it."""

    @classmethod
    def alone(cls, stage: Stage, node: Node) -> "Setting":
        """Before the run, when what its dependencies give is not known yet and must not be remembered."""
        return cls(stage, node._replace(needs=()))

    @cached_property
    def attempt(self) -> Attempt:
        attempt = self.stage.attempt(self.node)
        artifacts = {"artifacts_dir": str(self.stage.artifacts)} if self.stage.artifacts else {}
        return attempt._replace(data={**artifacts, **attempt.data}, outputs=_AsJson(self))

    @cached_property
    def scope(self) -> "HostScope":
        from piply.tasks.prepare import scope_of

        return scope_of(self.attempt, self.stage.host)

    def call(self, *, resolved: bool = True) -> Call:
        """Unless `resolved`, the arguments in a manifest keep their placeholders."""
        task = self.node.task
        if task.get("module") == LIVE:
            return self.stage.blueprint.live[task["function"]]
        scope = self.scope
        path = None if "module" in task else str(scope.path(task["path"]))
        function = _find(scope.text(task["function"]), scope.text(task.get("module", "")), path, scope.base)
        arguments = [task.get("args", []), task.get("kwargs", {})]
        return Call(function, *(scope.tree(arguments) if resolved else arguments))

    def helper(self, key: str) -> Function | None:
        """The task's serializer or unserializer."""
        if key not in self.node.task:
            return None
        place, handle = split_function(self.node.task[key])
        if place == LIVE:
            return self.stage.blueprint.live[handle].function
        from piply.tasks.python import function_named

        name, module, path, _ = function_named(self.node.task[key], self.scope, [])
        return _find(name, module, path, self.scope.base)

    def in_products(self) -> InProducts | None:
        from piply.tasks.python import products_of

        held = products_of(self.node.task, self.scope)
        return InProducts(held, self.helper("unserializer")) if held else None

    def context(self) -> dict[str, Any]:
        variables = self.scope.variables()
        if not self.stage.artifacts:
            del variables["artifacts_dir"]
        context = {**variables, "variables": variables, **deepcopy(self.attempt.context)}
        named, mapped = self.stage.ancestors(self.node)
        fallback, read = self.helper("unserializer"), {}
        for name, value in self.held({node.id: node for node in named.values()}).items():
            try:
                read[name] = value.read(fallback) if type(value) is InProducts else value
            except Exception as error:  # as in a process, it fails only the function that asks for it
                self.withheld[name] = f"the output of {name} cannot be loaded ({failures.summarise(error)})"
        if by_task := {
            task: found
            for task, instances in mapped.items()
            if (found := {key: read[node.id] for key, node in instances.items() if node.id in read})
        }:
            context["mapped"] = by_task
        return context | {name: read[node.id] for name, node in named.items() if node.id in read}

    def held(self, named: Mapping[str, Node]) -> dict[str, Any]:
        """The values of those that have one."""
        passing, values = self._passing, self.stage.values
        return {
            name: passing[node.id] if node.id in passing else values[node.id]
            for name, node in named.items()
            if node.id in passing or node.id in values
        }


class _AsJson(Mapping[str, Output]):
    """Values as `{outputs.TASK}` and conditions read them. Only one that is asked for is converted."""

    def __init__(self, setting: Setting) -> None:
        self._setting = setting

    @cached_property
    def _values(self) -> dict[str, Any]:
        return self._setting.held(self._setting.stage.ancestors(self._setting.node)[0])

    def __getitem__(self, name: str) -> Output:
        value = self._values[name]
        return Output(
            outputs.as_json(products.argument(value.products) if type(value) is InProducts else value)[0]
        )

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)


def _find(name: str, module: str | None, path: str | None, base: str) -> Function:
    """A function that a manifest names. A file that this process has imported already is not run again."""
    with _IMPORTING:
        if base not in sys.path:
            sys.path.append(base)
        if path:
            path = os.path.abspath(path)
            stem = Path(path).stem
            if stem not in sys.modules or getattr(sys.modules[stem], "__file__", None) == path:
                sources.local_modules[stem] = path
        argv, known = sys.argv[:], set(sys.modules)
        try:
            found: Function = functions.find(name, module, path)
        except Exception:
            for loaded in sys.modules.keys() - known:
                if path and getattr(sys.modules[loaded], "__file__", None) == path:
                    del sys.modules[loaded]  # half run, it would pass for whole at the next try
            raise
        finally:
            sys.argv[:] = argv
        return found
