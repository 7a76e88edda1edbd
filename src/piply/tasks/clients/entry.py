"""What every built-in type's process does around its work: mask the output, and fail in one line."""

from collections.abc import Callable, Collection
from typing import Any

from piply.errors import PiplyError
from piply.supervisor.masking import mask


def entry_point(work: Callable[..., Any]) -> Callable[..., Any]:
    # No `functools.wraps`: a wrapper's signature takes `inspect`, which each fork would import.
    def perform(*, hidden: list[str], **kwargs: Any) -> Any:
        try:
            result = work(**kwargs)
        except PiplyError as error:
            raise SystemExit(mask(str(error), hidden)) from None
        return masked_tree(result, hidden) if hidden else result

    return perform


def masked_tree(value: Any, hidden: Collection[str]) -> Any:
    if isinstance(value, str):
        return mask(value, hidden)
    if isinstance(value, list):
        return [masked_tree(item, hidden) for item in value]
    if isinstance(value, dict):
        return {masked_tree(key, hidden): masked_tree(item, hidden) for key, item in value.items()}
    return value
