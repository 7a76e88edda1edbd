"""Writes a return value to a task's products, and reads it back for later functions.

A product is a path, or `{"table": name}`. A function is `[name, module, file, import paths]`.
"""

from __future__ import annotations

import json
import os
from pathlib import Path
from types import CoroutineType

from . import functions, sources
from .outputs import PRODUCT_PREFIX

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    Product = str | dict[str, str]
    Function = Sequence[Any]


def write(value: object, products: Sequence[Product], serializer: Function | None) -> bool:
    """Says whether it did. A function that returns None has written its products itself."""
    if value is None or not serializer:
        return False
    serialize(value, products, find(serializer))
    return True


def serialize(value: object, products: Sequence[Product], serializer: Callable[..., object]) -> None:
    for product in products:
        if isinstance(product, str):
            os.makedirs(os.path.dirname(product), exist_ok=True)
    _awaited(serializer(value, argument(products)))


def as_output(products: Sequence[Product], unserializer: Function | None, state: str) -> dict[str, Any]:
    """Commands see where the products are. Functions get a note that `read` follows."""
    note = _respell(products, unserializer, lambda path: os.path.relpath(path, state))  # Projects move.
    return {
        "json": json.dumps(argument(products), default=str),
        "pickle": PRODUCT_PREFIX + json.dumps(note).encode(),
    }


def read(note: bytes, state: str, fallback: Function | None) -> object:
    """Through the producer's unserializer, else the reader's own. With neither, it is the product itself."""
    products, unserializer = json.loads(note[len(PRODUCT_PREFIX) :])
    products, unserializer = _respell(products, unserializer, lambda path: os.path.abspath(f"{state}/{path}"))
    unserializer = unserializer or fallback
    return unserialize(products, find(unserializer) if unserializer else None)


def unserialize(products: Sequence[Product], unserializer: Callable[..., object] | None) -> object:
    return _awaited(unserializer(argument(products))) if unserializer else argument(products)


def argument(products: Sequence[Product]) -> object:
    """A path or a table's name, or a list of these if there are several."""
    each = [Path(product) if isinstance(product, str) else product["table"] for product in products]
    return each[0] if len(each) == 1 else each


def find(function: Function) -> Any:
    name, module, file, import_paths = function
    sources.search_first(import_paths)
    return functions.find(name, module, file)


def _awaited(result: object) -> object:
    if not isinstance(result, CoroutineType):
        return result
    import asyncio

    return asyncio.run(result)


def _respell(products: Sequence[Product], function: Function | None, spell: Callable[[str], str]) -> Any:
    if function:
        name, module, file, import_paths = function
        function = [name, module, file and spell(file), list(map(spell, import_paths))]
    return [spell(product) if isinstance(product, str) else product for product in products], function
