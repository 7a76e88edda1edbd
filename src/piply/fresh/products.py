"""The things that a task makes."""

import os
from typing import Protocol

from piply.fresh.files import Digests


class Product(Protocol):
    @property
    def key(self) -> str:
        """The same for every task that writes to it. It holds no secret."""

    @property
    def name(self) -> str: ...

    @property
    def path(self) -> str | None:
        """Where it is, if it is a file or a folder."""

    def digest(self, digests: Digests) -> str | None:
        """None if it does not exist."""


class File:
    """A file or a folder."""

    def __init__(self, written: str, base: str) -> None:
        self.name = written
        self.path = os.path.normpath(os.path.join(base, os.path.expanduser(written)))
        self.key = key_of(self.path)

    def digest(self, digests: Digests) -> str | None:
        return digests.of_path(self.path)


def key_of(path: str) -> str:
    return ascii(path)
