"""Judges whether a task is up to date, and says why not. It changes no stamp."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from piply.errors import PiplyError
from piply.fresh.files import Digests
from piply.fresh.products import Product
from piply.fresh.recipe import Recipe, changes, settled
from piply.fresh.work import Work
from piply.store.stamps import Stamp, Stamps


class Verdict(NamedTuple):
    work: Work
    recipe: Recipe
    reasons: list[str]
    """Why it must run. Without any, it is up to date."""
    doubt: str | None
    stamp: Stamp | None


class Judge:
    def __init__(self, state: Path, stamps: Stamps, digests: Digests) -> None:
        self._state, self._stamps, self._digests = state, stamps, digests

    def verdict(self, work: Work) -> Verdict:
        recipe = work.recipe(self._digests)
        doubt = work.doubt or next(self._undermined(work), None)
        stamp = self._stamps.of_products([product.key for product in work.products])
        reasons = [doubt] if doubt else []
        reasons += self._objections(work, recipe, stamp)
        return Verdict(work, recipe, list(dict.fromkeys(reasons)), doubt, stamp)

    def diffs(self, verdict: Verdict) -> Iterator[str]:
        """The lines of a unified diff of each source that has changed since the products were made."""
        from difflib import unified_diff

        if not verdict.stamp:
            return
        body = json.loads(verdict.stamp.body)
        for path, source in verdict.work.sources.items():
            name = verdict.work.named(path)
            if body["recipe"]["source"].get(name) not in (None, verdict.recipe["source"].get(name)):
                texts = self._stamps.source(body["texts"][name]), source.text
                old, new = (text.decode(errors="replace").splitlines() for text in texts)
                yield from unified_diff(old, new, f"a/{name}", f"b/{name}", lineterm="")

    def owed(self, verdict: Verdict) -> Sequence[Product]:
        """The products that it has to write, and may not just leave as they are.

        A task that is only forced may find nothing to do. So may one that syncs a folder and runs in doubt.
        """
        products = verdict.work.products if verdict.reasons else ()
        body = json.loads(verdict.stamp.body) if verdict.stamp and products else {}
        if "made" not in body or settled(body["recipe"]) != settled(verdict.recipe):
            return products

        def is_intact_folder(each: Product) -> bool:
            return os.path.isdir(each.path or "") and each.digest(self._digests) == body["made"].get(each.key)

        return [each for each in products if not is_intact_folder(each)]

    def _undermined(self, work: Work) -> Iterator[str]:
        for task, mark in work.basis.marks.items():
            if mark.get("origin", self._digests.origin) != self._digests.origin:
                if mark.get("old"):
                    yield f"the products of {task} are on another machine, and this run has not checked them"
                continue
            for path, digest in mark.get("files", {}).items():
                if self._digests.of_path(path) != digest:
                    yield f"{work.named(path)} is no longer as {task} made it"
            for key, attempt in mark.get("tables", {}).items():
                if not (stamp := self._stamps.of_product(key)) or stamp.attempt != attempt:
                    yield f"a table is no longer as {task} made it"

    def _objections(self, work: Work, recipe: Recipe, stamp: Stamp | None) -> Iterator[str]:
        try:
            found = {product.key: product.digest(self._digests) for product in work.products}
        except (PiplyError, OSError) as error:
            yield f"its products cannot be checked: {error}"
            return
        yield from (f"{product.name} does not exist" for product in work.products if not found[product.key])
        if stamp is None:
            if all(found.values()):
                yield "its products were not made by it, as far as piply knows"
            return
        body = json.loads(stamp.body)
        if stamp.running or stamp.doubt:
            yield stamp.doubt or "its last attempt did not end"
        else:
            yield from self._damage(work, found, body)
        yield from changes(body["recipe"], recipe)

    def _damage(self, work: Work, found: Mapping[str, str | None], body: Mapping[str, Any]) -> Iterator[str]:
        for product in work.products:
            if found[product.key] not in (None, body["made"].get(product.key)):
                yield f"{product.name} was changed after it was made"
        if (file := body["output"] and body["output"]["file"]) and not (self._state / file).exists():
            yield "its stored output is gone"
