"""Lets a function on a thread run only when its products are stale, by the stamps that every run keeps."""

import inspect
import json
import os
import textwrap
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from tokenize import TokenError
from types import FunctionType
from typing import Any

from piply.fresh import python
from piply.fresh.basis import Mark, untracked
from piply.fresh.code import Code
from piply.fresh.ledger import Ledger, Made, Outlook
from piply.fresh.work import Work
from piply.sdk.blueprint import Call
from piply.sdk.keys import Function
from piply.sdk.threads.fingerprint import Fingerprint
from piply.sdk.threads.setting import InProducts, Setting
from piply.store.folder import StateFolder
from piply.store.task_runs import TaskRun
from piply.supervisor.guest import functions, outputs
from piply.supervisor.protocol import Exit, Output
from piply.tasks.ingredients import Ingredients

_NAME_CODE = ("module", "function", "path", "serializer", "unserializer")
_NOT_KEPT = "its return value cannot be pickled, so it was not kept"


class Freshness:
    def __init__(self, folder: StateFolder, *, read_only: bool = False) -> None:
        if not read_only:
            folder.create()
        self._state = str(folder.path)
        self._ledger = Ledger(folder.path, read_only=read_only)

    def close(self) -> None:
        self._ledger.close()

    def outlook(self, setting: Setting) -> Outlook:
        outlook = self._ledger.outlook(self._work(setting, setting.call()))
        is_lost = outlook.output and not outlook.output.is_stored
        return (
            Outlook([_NOT_KEPT])
            if is_lost
            else outlook._replace(reasons=[*map(setting.scope.mask, outlook.reasons)])
        )

    def recall(self, setting: Setting) -> TaskRun | None:
        """Put on the stage the value with which a task that is left out last made its products."""
        node, digests = setting.node, self._ledger.digests
        ingredients = Ingredients(setting.attempt, setting.stage.host, setting.scope)
        made = self._ledger.recall(ingredients.products(digests), ingredients.maker(digests))
        if not (made and self._restore(setting, made)):
            return None
        task = TaskRun(node.position, node.id, node.priority, None)
        task.status, task.details = "up_to_date", {"fresh": made.mark}
        return task

    def attend(self, setting: Setting, call: Call, make: Callable[[], None]) -> Exit:
        """`make` runs the function, and leaves its value in the stage."""
        verdict = self._ledger.judge(work := self._work(setting, call))
        if not (verdict.reasons or setting.attempt.force):
            made = self._ledger.reuse(verdict)
            if self._restore(setting, made):
                return Exit("", "up_to_date", details={"fresh": made.mark})
        key = f"{setting.attempt.run_id}/{setting.node.position}.{os.urandom(4).hex()}"
        self._ledger.begin(key, verdict)
        try:
            make()
            mark = self._stamp(key, work, setting.stage.values[setting.node.id])
        except BaseException:
            setting.stage.values.pop(setting.node.id, None)
            self._ledger.abandon(key, "failed")
            raise
        return Exit("", "success", details={"fresh": mark})

    def _work(self, setting: Setting, call: Call) -> Work:
        ingredients = _InMemory(setting, call)
        work = ingredients.work(self._ledger.digests)
        return work._replace(settings={**work.settings, **ingredients.fingerprint.digests})

    def _stamp(self, key: str, work: Work, value: Any) -> Mark:
        file = f"stamps/{key.replace('/', '-')}.new"
        try:
            output: Output | None = None
            try:
                if type(value) is not InProducts:
                    output = Output(**outputs.store(value, self._state, file))
            except SystemExit:
                output = Output(shown=_NOT_KEPT)
            mark = self._ledger.finish(key, work.products, output)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(f"{self._state}/{file}")
        return mark if output is None or output.is_stored else untracked(key)

    def _restore(self, setting: Setting, made: Made) -> bool:
        with suppress(Exception):  # a value that will not load has to be made again
            setting.stage.values[setting.node.id] = setting.in_products() or self._load(made.output)
            return True
        return False

    def _load(self, output: Output | None) -> Any:
        if output and (output.pickle or output.file):
            return outputs.load(output.pickle, output.file, self._state)
        if output and output.json is not None:
            return json.loads(output.json)
        raise LookupError(_NOT_KEPT)


class _InMemory(Ingredients):
    """With the code that this process holds, in place of that in files."""

    def __init__(self, setting: Setting, call: Call) -> None:
        task = {key: value for key, value in setting.node.task.items() if key not in _NAME_CODE}
        super().__init__(
            setting.attempt._replace(task=task | {"function": ""}), setting.stage.host, setting.scope
        )
        self._call = call
        parts = {
            "its function": call.function,
            "its list of arguments": (tuple(call.args), dict(call.kwargs)),
        }
        helpers = {f"its {key}": setting.helper(key) for key in ("serializer", "unserializer")}
        self.fingerprint = Fingerprint(parts | helpers)

    @cached_property
    def code(self) -> Code:
        function, args, kwargs = self._call
        code = Code([], [])
        code.words, code.doubt = self.fingerprint.words, self.fingerprint.doubt
        if functions.wants_context(function, len(args), kwargs):
            code.context |= _keys_read(function)
        return code


def _keys_read(function: Function) -> frozenset[str]:
    if type(function) is FunctionType:
        with suppress(OSError, SyntaxError, TokenError):  # it was typed at a prompt
            source = textwrap.dedent(inspect.getsource(function.__code__))
            return python.read(source.encode(), function.__code__.co_name).context or python.WHOLE
    return python.WHOLE
