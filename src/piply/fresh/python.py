"""Reads Python source without running it: what it means, what it imports, and what it mentions."""

import ast
import re
import warnings
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from piply.fresh import mentions

_Function = ast.FunctionDef | ast.AsyncFunctionDef
# With any of these, a module can reach a function without naming it.
_REFLECTION = frozenset({"globals", "locals", "vars", "eval", "exec", "modules", "inspect", "__dict__"})
_LONGEST_MENTION = 1000
WHOLE = frozenset({"*"})
"""Stands for all the keys of a context."""


class Module(NamedTuple):
    meaning: str
    """Equal for sources that differ only in comments, docstrings and formatting."""
    imports: frozenset[str]
    """Dotted names. A relative one starts with its dots."""
    strings: frozenset[str]
    context: frozenset[str]
    """The keys of `context` that the function reads. It is empty only if it takes none."""
    path_hints: frozenset[str] | None
    """If it changes `sys.path`: the strings with which it may do so."""
    doubt: str | None = None


@lru_cache(maxsize=1024)
def read(source: bytes, function: str | None = None) -> Module:
    """With `function`, only what a call of it can reach."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
        if b"__doc__" not in source and b"getdoc" not in source:
            _drop_docstrings(tree)
        if function:
            tree.body = _reached(tree.body, function)
        return _describe(tree, function)
    except (SyntaxError, ValueError, RecursionError):  # the task's own Python may be newer than this one
        return _skim(source.decode(errors="replace"))


def _describe(tree: ast.Module, function: str | None) -> Module:
    nodes = list(ast.walk(tree))
    imports = set(mentions.imports(nodes))
    texts = (*mentions.strings(tree), *mentions.joined_paths(nodes))
    strings = frozenset(text for text in texts if len(text) < _LONGEST_MENTION)
    return Module(
        meaning=ast.dump(tree),
        imports=frozenset(filter(None, imports)),
        strings=strings,
        context=_context(tree, function) if function else frozenset(),
        path_hints=strings if mentions.edits_import_path(nodes) else None,
        doubt="it imports a module whose name it computes" if None in imports else None,
    )


def _skim(text: str) -> Module:
    """Errs towards too much: every word on a line with `import` may be a module."""
    imports = set()
    for origin, names in re.findall(r"^\s*(?:from\s+([\w.]+)\s+)?import\s+(\([^)]*|.*)", text, re.MULTILINE):
        imports |= {origin, *(mentions.join(origin, name) for name in re.findall(r"[\w.]+", names))}
    words = frozenset(re.findall(r"[\w./-]+", text))
    context = WHOLE if "context" in words else frozenset()
    return Module(text, frozenset(imports - {""}), words, context, words if "sys.path" in text else None)


def _drop_docstrings(tree: ast.Module) -> None:
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | _Function) and ast.get_docstring(node) is not None:
            del node.body[0]
        elif isinstance(node, ast.Constant):
            node.kind = None  # u"text"


def _reached(body: list[ast.stmt], function: str) -> list[ast.stmt]:
    """A module without its `__main__` block and the plain functions that nothing leads to."""
    kept = [statement for statement in body if not _is_main_block(statement)]
    plain: dict[str, list[ast.stmt]] = {}
    pending: list[ast.stmt] = []
    for statement in kept:
        if isinstance(statement, _Function) and not statement.decorator_list:
            plain.setdefault(statement.name, []).append(statement)
        else:
            pending.append(statement)
    pending += plain.pop(function.partition(".")[0], [])
    while pending:
        for name in _names(pending.pop()):
            if name in _REFLECTION:
                return kept
            pending += plain.pop(name, [])
    return [
        statement
        for statement in kept
        if not isinstance(statement, _Function) or statement not in plain.get(statement.name, ())
    ]


def _is_main_block(statement: ast.stmt) -> bool:
    is_if = isinstance(statement, ast.If) and not statement.orelse
    return is_if and isinstance(statement, ast.If) and ast.unparse(statement.test) == "__name__ == '__main__'"


def _names(statement: ast.stmt) -> Iterator[str]:
    for node in ast.walk(statement):
        if isinstance(node, ast.Name | ast.Attribute):
            yield node.id if isinstance(node, ast.Name) else node.attr
    yield from mentions.strings(statement)


def _context(tree: ast.Module, function: str) -> frozenset[str]:
    """Unless it is plainly a `def`, it may read anything."""
    definitions = [each for each in tree.body if isinstance(each, _Function) and each.name == function]
    rebound = any(
        (isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and node.id == function)
        or (isinstance(node, ast.alias) and (node.asname or node.name) == function)
        for node in ast.walk(tree)
    )
    if rebound or len(definitions) != 1 or definitions[0].decorator_list:
        return WHOLE
    arguments = definitions[0].args
    if all(argument.arg != "context" for argument in (*arguments.args, *arguments.kwonlyargs)):
        return frozenset()
    keys = {id(holder): key for holder, key in map(_look_up, ast.walk(definitions[0])) if key}
    uses = [node for node in ast.walk(definitions[0]) if isinstance(node, ast.Name) and node.id == "context"]
    read = {keys.get(id(use), "*") for use in uses}
    is_plain = read.isdisjoint(("*", "variables")) and _REFLECTION.isdisjoint(_names(definitions[0]))
    return frozenset({"tenant_id", *read}) if is_plain else WHOLE


def _look_up(node: ast.AST) -> tuple[ast.AST, str | None]:
    """The mapping and the key of `mapping["key"]` or `mapping.get("key")`."""
    match node:
        case ast.Subscript(holder, ast.Constant(str(key))):
            return holder, key
        case ast.Call(ast.Attribute(holder, "get"), [ast.Constant(str(key)), *_]):
            return holder, key
    return node, None
