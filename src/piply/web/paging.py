"""One page of a long list."""

import math
from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

Item = TypeVar("Item")


class Slice(NamedTuple, Generic[Item]):
    rows: Sequence[Item]
    number: int
    pages: int
    total: int


def cut(items: Sequence[Item], number: int, size: int) -> Slice[Item]:
    """A number past the end gives the last page: a live list can shrink under its reader."""
    pages = max(1, math.ceil(len(items) / size))
    number = min(max(1, number), pages)
    return Slice(items[(number - 1) * size : number * size], number, pages, len(items))
