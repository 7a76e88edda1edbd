"""All that decides what a task makes."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from piply.fresh.basis import Basis
from piply.fresh.code import Source
from piply.fresh.files import Digests
from piply.fresh.products import Product
from piply.fresh.recipe import TRIGGER, Recipe


class Work(NamedTuple):
    products: Sequence[Product]
    settings: Mapping[str, object]
    """By a name for people, such as `{tenant}`. Only keyed digests of their `repr` are kept."""
    sources: Mapping[str, Source]
    inputs: Collection[str]
    """Files."""
    base: str
    """Files are named from this folder."""
    maker: str
    """See `Mark.maker`."""
    basis: Basis
    doubt: str | None
    """Why it can never be up to date."""

    def including(self, name: str, inner: "Work") -> "Work":
        """With an ephemeral function that runs inside it."""
        settings = {
            key if key == TRIGGER else f"in {name}, {key}": each for key, each in inner.settings.items()
        }
        sources = {**inner.sources, **self.sources}
        for path in self.sources.keys() & inner.sources:  # each function reaches its own part of a file
            sources[path] = sources[path]._replace(
                meaning=sources[path].meaning + inner.sources[path].meaning
            )
        return self._replace(
            settings={**self.settings, **settings},
            sources=sources,
            inputs={*self.inputs, *inner.inputs},
            doubt=self.doubt or inner.doubt,
        )

    def recipe(self, digests: Digests) -> Recipe:
        return {
            "setting": {name: digests.of_value(value) for name, value in self.settings.items()},
            "source": {
                self.named(path): digests.of_value(self.sources[path].meaning)
                for path in self._not_made(self.sources)
            },
            "input": {self.named(path): digests.of_path(path) for path in self._not_made(self.inputs)},
            "dependency": dict(self.basis.needs),
        }

    def watched(self) -> list[str]:
        """What must hold still while the task runs."""
        foundations = (path for mark in self.basis.marks.values() for path in mark.get("files", ()))
        return self._not_made({*self.sources, *self.inputs, *foundations})

    def named(self, path: str) -> str:
        return path.removeprefix(f"{self.base}/")

    def _not_made(self, paths: Collection[str]) -> list[str]:
        """Its own products are neither its inputs nor its source, whatever its globs and its code name."""
        own = tuple(f"{product.path}/" for product in self.products if product.path)
        return sorted(path for path in paths if not f"{path}/".startswith(own))
