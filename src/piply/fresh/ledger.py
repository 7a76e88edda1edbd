"""Keeps the stamps that say what made each product.

A stamp is opened, durably, before its task starts, and counts only once a success has closed it.
So whatever dies in between leaves products that are stale.
"""

import json
import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from piply.errors import InputError, PiplyError
from piply.fresh import files
from piply.fresh.basis import Mark, untracked
from piply.fresh.code import drop_old_bytecode
from piply.fresh.judge import Judge, Verdict
from piply.fresh.products import Product
from piply.fresh.work import Work
from piply.store.stamps import Stamp, Stamps
from piply.supervisor.protocol import Output

_MOVED = "its source or its inputs changed while it ran"


class Made(NamedTuple):
    mark: Mark
    output: Output | None
    details: Mapping[str, Any]


class Outlook(NamedTuple):
    reasons: list[str]
    """Why it would run. Without any it is up to date, and has a mark."""
    diff: str = ""
    mark: Mark | None = None
    output: Output | None = None


class Ledger:
    """Safe to share between threads. `state` is the folder that `Output.file` is relative to."""

    def __init__(self, state: Path, *, read_only: bool = False) -> None:
        self._state = state
        self._stamps = Stamps(state / "stamps", read_only=read_only)
        self.digests = files.Digests(self._stamps)
        self._judge = Judge(state, self._stamps, self.digests)

    def close(self) -> None:
        self._stamps.close()

    def judge(self, work: Work) -> Verdict:
        return self._judge.verdict(work)

    def reuse(self, verdict: Verdict, output_file: str | None = None) -> Made:
        """What an up-to-date task made. A large output is linked to `output_file`, and lasts as long."""
        assert verdict.stamp
        made = self._made(verdict.stamp)
        if made.output and made.output.file and output_file:
            self._link(made.output.file, output_file)
            return made._replace(output=made.output._replace(file=output_file))
        return made

    def recall(self, products: Sequence[Product], maker: str) -> Made | None:
        """What a task made last, stale or not, unless someone else has had one of its products since."""
        stamp = self._stamps.of_products([product.key for product in products])
        is_its_own = stamp and json.loads(stamp.body).get("mark", {}).get("maker") == maker
        return self._made(stamp) if stamp and is_its_own else None

    def outlook(self, work: Work) -> Outlook:
        """What a run would find, without a change to anything."""
        verdict = self.judge(work)
        if verdict.reasons:
            return Outlook(verdict.reasons, "\n".join(self._judge.diffs(verdict)))
        made = self.reuse(verdict)
        return Outlook([], "", made.mark, made.output)

    def begin(self, attempt: str, verdict: Verdict) -> None:
        """Call this just before the task starts, and `finish` or `abandon` when it has ended."""
        work = verdict.work
        texts = {work.named(path): source.text for path, source in work.sources.items()}
        digests = {name: self.digests.of_bytes(text) for name, text in texts.items()}
        keys = [product.key for product in work.products]
        watched = work.watched()
        body = {
            "recipe": verdict.recipe,
            "texts": digests,
            "keys": keys,
            "maker": work.maker,
            "watched": [watched, self._witness(watched)],
            "before": {each.key: self._leftover(each) for each in self._judge.owed(verdict)},
        }
        # Building its environment may have taken minutes since the verdict.
        edited = any(each.seen and each.seen != files.signature(path) for path, each in work.sources.items())
        doubt = _MOVED if edited or work.recipe(self.digests) != verdict.recipe else verdict.doubt
        for path in work.sources:
            drop_old_bytecode(path)
        by_digest = {digests[name]: text for name, text in texts.items()}
        self._drop_outputs(self._stamps.open(attempt, keys, doubt, json.dumps(body), by_digest))

    def finish(
        self,
        attempt: str,
        products: Sequence[Product],
        output: Output | None,
        details: Mapping[str, Any] = {},
        *,
        unwatched_since: float | None = None,
    ) -> Mark:
        """Stamp a success. Raises PiplyError if the task did not make a product.

        `unwatched_since` is when it ended, if that may have been long ago.
        """
        stamp = self._stamps.of_attempt(attempt)
        if stamp and not stamp.running and "mark" in json.loads(stamp.body):  # by an owner that then died
            return self._made(stamp).mark
        body = json.loads(stamp.body) if stamp else {}
        try:
            made = {each.key: self._verify(each, body.get("before", {}).get(each.key)) for each in products}
        except (PiplyError, OSError):
            self.abandon(attempt, "failed")
            raise
        if not (stamp and stamp.running):
            return untracked(os.urandom(8).hex())
        paths, witness = body.pop("watched")
        doubt = stamp.doubt
        if self._witness(paths) != witness:
            doubt = _MOVED
        elif output and not output.is_stored:
            doubt = "its value was only in memory"
        elif unwatched_since and any(_changed_after(product, unwatched_since) for product in products):
            doubt = "a product was changed after it ended"
        body |= {"made": made, "details": details, "output": self._keep(attempt, output)}
        body["mark"] = self._mark(attempt, products, body, output, certain=not doubt)
        closed = Stamp(attempt, False, doubt, json.dumps(body), output.pickle if output else None)
        mark: Mark = body["mark"]
        is_doubted = self._stamps.close_stamp(closed, body["keys"])
        return {**mark, "token": os.urandom(16).hex()} if is_doubted else mark

    def abandon(self, attempt: str, status: str) -> None:
        """End an attempt that did not succeed. It is no error if it never began."""
        if (stamp := self._stamps.of_attempt(attempt)) and stamp.running:
            doubt = f"its last attempt did not succeed ({status})"
            self._stamps.close_stamp(stamp._replace(doubt=doubt), json.loads(stamp.body)["keys"])

    def prune(self) -> None:
        """Forget what is known of files that are gone, such as the products of past days."""
        obsolete = [
            attempt
            for attempt, body in self._stamps.closed()
            if not all(map(os.path.exists, json.loads(body).get("mark", {}).get("files", ())))
        ]
        self._stamps.forget(
            obsolete, [path for path in self._stamps.hashed_files() if not os.path.exists(path)]
        )
        self._drop_outputs(obsolete)

    def _drop_outputs(self, attempts: Collection[str]) -> None:
        for attempt in attempts:
            (self._state / self._output_place(attempt)).unlink(missing_ok=True)

    def _verify(self, product: Product, before: str | None) -> str:
        if not (digest := product.digest(self.digests)):
            raise InputError(f"it did not make its product {product.path or product.name}")
        if before and product.path and before == self._witness([product.path]):
            raise InputError(
                f"it did not make its product {product.path}: that is left from before. "
                "If it is right as it is, let the task `touch` it."
            )
        return digest

    def _leftover(self, product: Product) -> str | None:
        """How a product looks before the task, if any write is sure to change that."""
        found = [*filter(None, map(files.signature, files.members(product.path)))] if product.path else []
        is_telling = found and all(each.settle() for each in found)
        return self._witness([product.path]) if is_telling and product.path else None

    def _witness(self, paths: Sequence[str]) -> str:
        return self.digests.of_value(
            [files.signature(each) for path in paths for each in files.members(path)]
        )

    def _mark(
        self,
        attempt: str,
        products: Sequence[Product],
        body: Mapping[str, Any],
        output: Output | None,
        *,
        certain: bool,
    ) -> Mark:
        made = {product.path: body["made"][product.key] for product in products if product.path}
        value = output and (
            output.json,
            output.pickle,
            output.file and self.digests.of_path(str(self._state / output.file)),
        )
        token = self.digests.of_value(
            [json.dumps(body["recipe"], sort_keys=True), sorted(made.values()), value]
        )
        # Its dependents cannot read a table to check on it, so each making of one counts as a change.
        tables = {product.key: attempt for product in products if not product.path}
        token = token if certain and not tables else os.urandom(16).hex()
        return Mark(token=token, files=made, tables=tables, maker=body["maker"], origin=self.digests.origin)

    def _made(self, stamp: Stamp) -> Made:
        body = json.loads(stamp.body)
        return Made(
            body["mark"], body["output"] and Output(**body["output"], pickle=stamp.pickle), body["details"]
        )

    def _keep(self, attempt: str, output: Output | None) -> dict[str, Any] | None:
        """A large output gets a link of the stamp's own, so that it outlives the run."""
        if output is None:
            return None
        if output.file:
            self._link(output.file, self._output_place(attempt))
        file = output.file and self._output_place(attempt)
        return {"json": output.json, "file": file, "shown": output.shown, "cut": output.cut}

    def _output_place(self, attempt: str) -> str:
        return f"stamps/{self.digests.of_value(attempt)}.pickle"

    def _link(self, source: str, target: str) -> None:
        place = self._state / target
        place.parent.mkdir(parents=True, exist_ok=True)
        place.unlink(missing_ok=True)
        try:
            os.link(self._state / source, place)
        except OSError:  # not every file system has links
            import shutil

            shutil.copyfile(self._state / source, place)


def _changed_after(product: Product, instant: float) -> bool:
    found = filter(None, map(files.signature, files.members(product.path))) if product.path else ()
    return any(each.changed_ns > instant * 1e9 for each in found)
