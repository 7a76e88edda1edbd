"""One task, as a Python object."""

from collections.abc import Iterable, Mapping
from typing import Any, Self, TypeVar, Unpack

from piply.errors import InputError
from piply.manifest import scalars
from piply.manifest.models.task import TASK
from piply.manifest.resource import Spec
from piply.sdk import keys as manifest_keys
from piply.sdk.keys import Function, Seconds, TaskKeys

Later = TypeVar("Later", bound="Task | Iterable[Task]")

_NAME_THE_WORK = ("call", "path", "module", "function")


class Task:
    """A callable, or anything else that a manifest's task can be. It holds nothing of any run.

    `args` and `kwargs` reach `func` as they are. Further keywords are a manifest's task keys.
    """

    __slots__ = ("_args", "_func", "_is_fixed", "_kwargs", "_name", "_needs", "_spec")

    def __init__(
        self,
        name: str,
        func: Function | None = None,
        *,
        depends_on: "Task | str | Iterable[Task | str] | None" = None,
        args: Iterable[Any] | None = None,
        kwargs: Mapping[str, Any] | None = None,
        max_retries: int | None = None,
        retry_delay: Seconds | None = None,
        retry_backoff: float | None = None,
        **keys: Unpack[TaskKeys],
    ) -> None:
        self._name = checked_name("task", name)
        self._func = func
        self._is_fixed = False
        self._needs: dict[Task | str, None] = dict.fromkeys(self._listed(depends_on)) if depends_on else {}
        self._args, self._kwargs = self._arguments(args, kwargs)
        given: Spec = dict(keys)
        if (max_retries, retry_delay, retry_backoff) != (None, None, None):
            if "retry" in given:
                raise InputError(f"task '{name}': `retry` says the same as `max_retries`. Keep one of them.")
            policy = {"attempts": max_retries, "delay_seconds": retry_delay, "backoff": retry_backoff}
            given["retry"] = {key: value for key, value in policy.items() if value is not None}
        self._check_work(given)
        if func is None:
            given |= {"args": self._args or None, "kwargs": self._kwargs or None}
        self._spec = manifest_keys.read(TASK, given, f"task '{name}'") if given else {}

    @classmethod
    def _fixed(cls, name: str, spec: Spec, needs: Iterable[str], func: Function | None) -> Self:
        """A view of a task that a manifest declares, or of one instance of a mapped task."""
        task = cls.__new__(cls)
        task._name, task._spec, task._func, task._needs = name, spec, func, dict.fromkeys(needs)
        task._args, task._kwargs, task._is_fixed = (), {}, True
        return task

    @property
    def name(self) -> str:
        return self._name

    @property
    def func(self) -> Function | None:
        return self._func

    @property
    def depends_on(self) -> list[str]:
        """The names of the tasks that it waits for."""
        return list(dict.fromkeys(need if isinstance(need, str) else need._name for need in self._needs))

    @property
    def spec(self) -> Mapping[str, Any]:
        """A copy of its manifest keys, such as `priority`, `retry` and `products`."""
        from copy import deepcopy

        return {key: value if callable(value) else deepcopy(value) for key, value in self._spec.items()}

    def __rshift__(self, later: Later) -> Later:
        """`a >> b` and `a >> [b, c]`: they run after this task."""
        if not isinstance(later, Task | list | tuple | set):
            return NotImplemented
        for task in [later] if isinstance(later, Task) else later:
            if not isinstance(task, Task):
                raise InputError(f"task '{self._name}': >> joins tasks, not a {type(task).__name__}.")
            task._wait_for([self])
        return later

    def __rrshift__(self, earlier: "Iterable[Task]") -> Self:
        """`[a, b] >> c`: this task runs after them."""
        self._wait_for(self._listed(earlier))
        return self

    def __repr__(self) -> str:
        return f"Task({self._name!r})"

    def _wait_for(self, needs: "Iterable[Task | str]") -> None:
        if self._is_fixed:
            raise InputError(f"task '{self._name}' is read-only: change it where it is declared.")
        self._needs.update(dict.fromkeys(needs))

    def _listed(self, needs: Any) -> "list[Task | str]":
        listed = list(needs) if isinstance(needs, Iterable) and not isinstance(needs, str) else [needs]
        for need in listed:
            if not isinstance(need, Task | str):
                kind = type(need).__name__
                raise InputError(f"task '{self._name}' can depend on a Task or its name, not on a {kind}.")
        return listed

    def _arguments(self, args: Any, kwargs: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
        if args is not None and (isinstance(args, str | bytes | Mapping) or not isinstance(args, Iterable)):
            raise InputError(f"task '{self._name}': `args` must be a list or a tuple. Write args=[value].")
        if kwargs is not None and not isinstance(kwargs, Mapping):
            raise InputError(f"task '{self._name}': `kwargs` must be a mapping.")
        return () if args is None else tuple(args), dict(kwargs or {})

    def _check_work(self, keys: Spec) -> None:
        owner = f"task '{self._name}'"
        if self._func is None:
            if "type" not in keys and keys.keys().isdisjoint((*_NAME_THE_WORK, "command")):
                raise InputError(f"{owner} has nothing to run. Give it `func`, or a `type` with its keys.")
        elif not callable(self._func):
            kind = type(self._func).__name__
            raise InputError(f"{owner}: `func` must be callable, not a {kind}. Pass it without calling it.")
        elif keys and (keys.get("type", "python") != "python" or not keys.keys().isdisjoint(_NAME_THE_WORK)):
            clash = next(filter(keys.__contains__, _NAME_THE_WORK), "type")
            raise InputError(f"{owner}: `func` cannot go with `{clash}`. Keep one of them.")


def checked_name(noun: str, name: object) -> str:
    if not isinstance(name, str):
        raise InputError(f"a {noun}'s first argument is its name, not a {type(name).__name__}.")
    try:
        return scalars.name(name)
    except ValueError as error:
        raise InputError(f"{noun} {error}.") from None
