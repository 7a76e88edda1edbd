"""`run_if`: a small expression whose placeholders are bound as names, so no value is ever parsed."""

import ast
import math
import operator
import re
import warnings
from collections.abc import Callable, Container
from functools import lru_cache, partial
from typing import Any, NamedTuple

from piply.errors import InputError
from piply.manifest.scalars import BOOLEAN_WORDS
from piply.plan.substitution.template import NAME, Placeholder, parse
from piply.plan.values import Scope

_LITERALS = {"true": True, "false": False, "null": None, "none": None}
_STRING_OR_PLACEHOLDER = re.compile(
    rf"""'(?:[^'\\]|\\.)*+' | "(?:[^"\\]|\\.)*+"
    | (?P<placeholder>\$?\{{(?:secret:)?{NAME}(?:\.[\w.@+-]+)?\}})""",
    re.VERBOSE,
)
_SYNTAX = (
    *(ast.Constant, ast.Name, ast.Load, ast.List, ast.Tuple, ast.IfExp, ast.BoolOp, ast.And, ast.Or),
    *(ast.UnaryOp, ast.Not, ast.USub, ast.Compare, ast.Eq, ast.NotEq, ast.In, ast.NotIn),
    *(ast.Lt, ast.LtE, ast.Gt, ast.GtE),
)
_MAX_LENGTH = 10_000
_MAX_DEPTH = 64
_HELP = "It can compare values with == != < <= > >= and in, and join comparisons with and, or and not."


class _Condition(NamedTuple):
    tree: ast.expr
    holes: dict[str, Placeholder]
    """By the name that stands for each in the tree."""
    texts: list[str]
    """The string literals, which may hold placeholders too."""


def holds(expression: str, scope: Scope) -> bool:
    from simpleeval import EvalWithCompoundTypes, InvalidExpression  # type: ignore[import-untyped]

    condition = _compile(expression)
    evaluator = EvalWithCompoundTypes(_OPERATORS, {}, lambda node: _value(condition.holes[node.id], scope))
    run = partial(evaluator.eval, expression)
    # Variables are text, so "false" and "0" have to count as false wherever truth is asked for.
    evaluator.nodes |= {
        ast.Constant: lambda node: scope.text(node.value) if isinstance(node.value, str) else node.value,
        ast.BoolOp: lambda node: (all if isinstance(node.op, ast.And) else any)(
            map(_truth, map(run, node.values))
        ),
        ast.IfExp: lambda node: run(node.body if _truth(run(node.test)) else node.orelse),
    }
    try:
        return _truth(run(condition.tree))
    except (InputError, InvalidExpression) as error:
        raise InputError(f"run_if `{expression}` cannot be decided. {error}") from None


def mistakes(expression: str) -> list[str]:
    try:
        _compile(expression)
    except InputError as error:
        return [str(error)]
    return []


def uses(expression: str, tasks: Container[str] = ()) -> set[str]:
    """The names that the condition needs. The id of one of `tasks` means that task's output."""
    try:
        condition = _compile(expression)
    except InputError:
        return set()  # `mistakes` reports it.
    holes = [hole for hole in condition.holes.values() if not _is_optional(hole)]
    holes = [_canonical(hole, hole.name in tasks) for hole in holes]
    holes += [hole for text in condition.texts for hole in parse(text).holes]
    return {hole.name for hole in holes if hole.kind == "name"}


@lru_cache(maxsize=1024)
def _compile(expression: str) -> _Condition:
    if len(expression) > _MAX_LENGTH:
        raise InputError(f"run_if is longer than the limit of {_MAX_LENGTH:,} characters.")
    holes: dict[str, Placeholder] = {}

    def bind(match: re.Match[str]) -> str:
        if not match["placeholder"]:
            return match[0]
        name = f"_placeholder_{len(holes)}"
        holes[name] = next(iter(parse(match[0]).holes), Placeholder("name", match[0].strip("${}"), match[0]))
        return f" {name} "

    tree = _parse(_STRING_OR_PLACEHOLDER.sub(bind, expression), expression)
    _check(tree, expression, _MAX_DEPTH)
    nodes = list(ast.walk(tree))
    bare = {node.id: Placeholder("name", node.id, node.id) for node in nodes if isinstance(node, ast.Name)}
    texts = [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
    for text in texts:
        parse(text)
    return _Condition(tree, bare | holes, texts)


def _parse(source: str, expression: str) -> ast.expr:
    try:
        # A backslash in a string, as in a Windows path, is not worth a warning.
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source.replace("\n", " ").strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise InputError(f"run_if `{expression}` is not an expression. {_HELP}") from None


def _check(node: ast.AST, expression: str, room: int) -> None:
    if not room:
        raise InputError(f"run_if nests more than the limit of {_MAX_DEPTH} levels.")
    if isinstance(node, ast.Set):
        raise InputError(
            f"run_if `{expression}` has braces that are no placeholder. Write {{name}} or a [list]."
        )
    if not isinstance(node, _SYNTAX):
        raise InputError(f"run_if `{expression}` is more than a condition. {_HELP}")
    for child in ast.iter_child_nodes(node):
        _check(child, expression, room - 1)


def _is_optional(hole: Placeholder) -> bool:
    return hole.written in _LITERALS or hole.written == "env" or hole.name.startswith("params.")


def _canonical(hole: Placeholder, is_task: bool) -> Placeholder:
    """The keys of a function's context are understood too: `{extract.rows}`, `{params.day}`."""
    head, dot, rest = hole.name.partition(".")
    if hole.kind != "name" or head == "outputs":
        return hole
    if dot and head in ("params", "variables"):
        return hole._replace(name=rest)
    if dot or is_task:
        return hole._replace(name=f"outputs.{rest if dot and head == 'upstream' else hole.name}")
    return hole


def _value(hole: Placeholder, scope: Scope) -> Any:
    named = _canonical(hole, scope.has_output(hole.name))
    if not _is_optional(hole) or scope.defines(named.name):
        return scope.value(named)
    if hole.written != "env":
        return _LITERALS.get(hole.written)
    try:
        return scope.text("${PIPLY_ENV}")
    except InputError:
        return None


def _boolean(value: Any) -> Any:
    return BOOLEAN_WORDS.get(value.strip().lower(), value.strip()) if isinstance(value, str) else value


def _truth(value: Any) -> bool:
    return bool(_boolean(value))


def _number(value: Any) -> int | float | None:
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return None
    if not isinstance(value, str):
        return value
    try:
        number = float(value)
        if not math.isfinite(number):
            return None
        # Through int where possible, because a float would round a long id.
        return int(value) if value.strip().lstrip("+-").isdecimal() else number
    except ValueError:
        return None


def _equal(left: Any, right: Any) -> bool:
    """Text equals the boolean or number that it spells. Two texts are compared exactly."""
    if isinstance(left, bool) or isinstance(right, bool):
        return bool(_boolean(left) == _boolean(right))
    if isinstance(left, int | float) or isinstance(right, int | float):
        return _number(left) == _number(right)
    return bool(left == right)


def _contains(item: Any, container: Any) -> bool:
    if isinstance(container, str):
        return item is not None and str(item) in container
    return isinstance(container, list | tuple | dict) and any(_equal(item, other) for other in container)


def _ordered(compare: Callable[[Any, Any], bool], left: Any, right: Any) -> bool:
    numbers = _number(left), _number(right)
    if None not in numbers:
        return compare(*numbers)
    if numbers == (None, None) and isinstance(left, str) and isinstance(right, str):
        return compare(left, right)
    raise InputError("Only two numbers or two texts can be put in order.")


def _negative(value: Any) -> int | float:
    if (number := _number(value)) is None:
        raise InputError("Only a number can be negative.")
    return -number


_OPERATORS = {
    ast.Eq: _equal,
    ast.NotEq: lambda left, right: not _equal(left, right),
    ast.In: _contains,
    ast.NotIn: lambda item, container: not _contains(item, container),
    ast.Lt: partial(_ordered, operator.lt),
    ast.LtE: partial(_ordered, operator.le),
    ast.Gt: partial(_ordered, operator.gt),
    ast.GtE: partial(_ordered, operator.ge),
    ast.Not: lambda value: not _truth(value),
    ast.USub: _negative,
}
