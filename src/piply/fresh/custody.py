"""Whose work a product holds now. The stamps alone answer that, so no product is read."""

import json
from collections.abc import Iterator
from pathlib import Path

from piply.fresh.basis import Mark
from piply.fresh.files import Digests
from piply.fresh.products import key_of
from piply.store.stamps import Stamps


class Custody:
    def __init__(self, state: Path) -> None:
        self._stamps = Stamps(state / "stamps", read_only=True)
        self._origin = Digests(self._stamps).origin

    def close(self) -> None:
        self._stamps.close()

    def successors(self, mark: Mark) -> Iterator[Mark]:
        """The work that has since put something else in its products. That of a failed attempt is empty."""
        if mark.get("origin") != self._origin:
            return
        for path, digest in mark["files"].items():
            if (later := self._holder(key_of(path))) is not None and later.get("files", {}).get(
                path
            ) != digest:
                yield later
        for key, attempt in mark["tables"].items():
            if (later := self._holder(key)) is not None and later.get("tables", {}).get(key) != attempt:
                yield later

    def _holder(self, key: str) -> Mark | None:
        stamp = self._stamps.of_product(key)
        return json.loads(stamp.body).get("mark", {}) if stamp else None
