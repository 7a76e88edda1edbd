"""What decides the products of a function on a thread: the code in memory, in place of that in files."""

import inspect
import os
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from tokenize import TokenError
from types import FunctionType

from piply.fresh import python
from piply.fresh.code import Code, Entry, looks_like_code
from piply.plan import groups
from piply.sdk.keys import Function
from piply.sdk.threads.fingerprint import Fingerprint
from piply.sdk.threads.setting import Setting
from piply.supervisor.guest import functions
from piply.tasks.ingredients import Ingredients

_NAME_CODE = ("module", "function", "path", "serializer", "unserializer")


class InMemory(Ingredients):
    def __init__(self, setting: Setting) -> None:
        task = {key: value for key, value in setting.node.task.items() if key not in _NAME_CODE}
        attempt = setting.attempt._replace(task=task | {"function": ""})
        super().__init__(attempt, setting.stage.host, setting.scope)
        self._setting = setting

    @cached_property
    def code(self) -> Code:
        """Of files, it has only the scripts and SQL that the function names."""
        function, args, kwargs = self._setting.call()
        written, file = _as_written(function), functions.describe(function)["func_source_path"]
        names = {*self._fingerprint.words, *self._fingerprint.scripts, *(written.strings if written else ())}
        folders = [os.getcwd(), self._scope.base, *([os.path.dirname(os.path.abspath(file))] if file else [])]
        entries = [Entry("command", f"'{name}'") for name in sorted(filter(looks_like_code, names))]
        code = Code(entries, folders, self._made())
        code.words |= self._fingerprint.words
        code.doubt = self._fingerprint.doubt or code.doubt
        if functions.wants_context(function, len(args), kwargs):
            code.context |= (written and written.context) or python.WHOLE
        return code

    @cached_property
    def _fingerprint(self) -> Fingerprint:
        function, args, kwargs = self._setting.call()
        parts = {"its function": function, "its list of arguments": (tuple(args), dict(kwargs))}
        helpers = {f"its {key}": self._setting.helper(key) for key in ("serializer", "unserializer")}
        return Fingerprint(parts | helpers)

    def _refuse_secret_sources(self) -> None:
        """Its scripts are named by its code, which has no placeholders to leave out."""

    def _settings(self) -> dict[str, object]:
        return {**super()._settings(), **self._fingerprint.digests}

    def _ephemerals(self) -> Iterator[tuple[str, Ingredients]]:
        stage = self._setting.stage
        inside = groups.ephemerals(stage.blueprint.nodes, self._setting.node)
        for node in map(stage.blueprint.nodes.__getitem__, sorted(inside)):
            if node.task.get("enabled", True):
                yield node.id, InMemory(Setting(stage, node))


def _as_written(function: Function) -> python.Module | None:
    if type(function) is FunctionType:
        with suppress(OSError, SyntaxError, TokenError):  # it was typed at a prompt
            source = textwrap.dedent(inspect.getsource(function.__code__))
            return python.read(source.encode(), function.__code__.co_name)
    return None
