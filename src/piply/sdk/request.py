"""What a caller asks of one run."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

from piply.errors import InputError, did_you_mean
from piply.operations.launch import as_text, choice
from piply.runner.inputs import Inputs
from piply.sdk.keys import Words


class Options(TypedDict, total=False):
    """As the flags of `piply run`."""

    select: Words | None
    exclude: Words | None
    force: bool
    params: Mapping[str, Any] | None
    tenant: str | None


class Request(NamedTuple):
    select: list[str]
    exclude: list[str]
    force: bool
    params: dict[str, str]
    tenant: str | None

    @property
    def inputs(self) -> Inputs:
        return choice(self.select, self.exclude, self.force)


def read(options: Options) -> Request:
    if unknown := options.keys() - Options.__optional_keys__:
        name = min(unknown)
        raise TypeError(
            f"unexpected keyword argument '{name}'.{did_you_mean(name, Options.__optional_keys__)}"
        )
    select, params = options.get("select"), options.get("params") or {}
    chosen = _selectors("select", select)
    if select is not None and not chosen:
        raise InputError("`select` is empty, so nothing would run. Pass None to run every task.")
    if not (isinstance(params, Mapping) and all(isinstance(name, str) for name in params)):
        raise InputError("`params` must map names to values.")
    tenant = options.get("tenant")
    return Request(
        chosen,
        _selectors("exclude", options.get("exclude")),
        bool(options.get("force")),
        as_text(params),
        None if tenant is None else str(tenant),
    )


def caller() -> str | None:
    """The file that called into this package. A notebook's cell has none."""
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("piply."):
        frame = frame.f_back
    file = frame.f_globals.get("__file__")
    return file and str(Path(file).absolute())


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot create the folder {path}: {error.strerror}") from None


def _selectors(key: str, given: Any) -> list[str]:
    try:
        listed = [] if given is None else [given] if isinstance(given, str) else list(given)
    except TypeError:
        listed = [given]
    if not all(isinstance(each, str) for each in listed):
        raise InputError(
            f"`{key}` takes a selector such as 'load', '*load' or 'tag:daily', or a list of them."
        )
    return listed
