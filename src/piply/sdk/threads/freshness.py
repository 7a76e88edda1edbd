"""Lets a function on a thread run only when its products are stale, by the stamps that every run keeps."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from piply.fresh.basis import Mark
from piply.fresh.ledger import Ledger, Made, Outlook
from piply.fresh.work import Work
from piply.sdk.threads.ingredients import InMemory
from piply.sdk.threads.setting import InProducts, Setting
from piply.store.folder import StateFolder
from piply.store.task_runs import TaskRun
from piply.supervisor.guest import outputs
from piply.supervisor.protocol import Exit, Output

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
        outlook = self._ledger.outlook(InMemory(setting).work(self._ledger.digests))
        return outlook._replace(reasons=[*map(setting.scope.mask, outlook.reasons)])

    def recall(self, setting: Setting) -> TaskRun | None:
        """Put on the stage the value with which a task that is left out last made its products."""
        node, digests = setting.node, self._ledger.digests
        ingredients = InMemory(setting)
        made = self._ledger.recall(ingredients.products(digests), ingredients.maker(digests))
        if not (made and self._restore(setting, made)):
            return None
        task = TaskRun(node.position, node.id, node.priority, None)
        task.status, task.details = "up_to_date", {"fresh": made.mark}
        return task

    def attend(self, setting: Setting, make: Callable[[], None]) -> Exit:
        """`make` runs the function, and leaves its value in the stage."""
        verdict = self._ledger.judge(work := InMemory(setting).work(self._ledger.digests))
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

    def _stamp(self, key: str, work: Work, value: Any) -> Mark:
        file = f"stamps/{key.replace('/', '-')}.new"
        try:
            output: Output | None = None
            try:
                if type(value) is not InProducts:
                    output = Output(**outputs.store(value, self._state, file))
            except SystemExit:
                output = Output(shown=_NOT_KEPT)
            return self._ledger.finish(key, work.products, output)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(f"{self._state}/{file}")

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
