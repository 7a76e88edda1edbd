"""The modules and paths that Python source names, by `import` or in its strings."""

import ast
import os
import re
from collections.abc import Iterator, Sequence
from itertools import takewhile

_IMPORTERS = frozenset({"import_module", "__import__", "run_module"})
_RUN_MODULE = re.compile(r"(?:^|\s)-m\s+([A-Za-z_][\w.]*)")


def strings(tree: ast.AST) -> Iterator[str]:
    return filter(None, map(_text, ast.walk(tree)))


def joined_paths(nodes: Sequence[ast.AST]) -> Iterator[str]:
    """`lib/x.py`, for `here / "lib" / "x.py"` and for `join(here, "lib", "x.py")`."""
    for node in nodes:
        last_first = node.args[::-1] if isinstance(node, ast.Call) else _divisors(node)
        if len(parts := [*takewhile(bool, map(_text, last_first))]) > 1:
            yield os.path.join(*reversed(parts))


def imports(nodes: Sequence[ast.AST]) -> Iterator[str | None]:
    """Dotted names, of which a relative one starts with its dots. None stands for one that is computed."""
    for node in nodes:
        match node:
            case ast.Import(names):
                yield from (alias.name for alias in names)
            case ast.ImportFrom(module, names, level):
                yield from (join("." * level + (module or ""), alias.name) for alias in names)
            case ast.Call(ast.Name(name) | ast.Attribute(_, name)) if name in _IMPORTERS:
                yield from _loaded(node)
            case ast.Constant(str(command)):
                yield from (f"{name}.__main__" for name in _RUN_MODULE.findall(command))
            case ast.List(words) | ast.Tuple(words):
                yield from (f"{name}.__main__" for name in _RUN_MODULE.findall(" ".join(map(_text, words))))


def edits_import_path(nodes: Sequence[ast.AST]) -> bool:
    aliases = [node for node in nodes if isinstance(node, ast.alias)]
    names = {"sys", *(alias.asname for alias in aliases if alias.name == "sys")}
    for node in nodes:
        match node:
            case ast.Attribute(ast.Name(name) | ast.Attribute(_, name), "path") if name in names:
                return True
            case ast.ImportFrom("sys", members) if any(member.name == "path" for member in members):
                return True
            case ast.Attribute(_, "addsitedir") | ast.Name("addsitedir"):
                return True
    return False


def join(origin: str, name: str) -> str:
    return f"{origin}{name}" if not origin.strip(".") else f"{origin}.{name}"


def _loaded(call: ast.Call) -> Iterator[str | None]:
    """Any further argument may be the package of a relative name, or a member to import."""
    first, *others = [*call.args, *(keyword.value for keyword in call.keywords)] or [call]
    if not (name := _text(first)):
        yield None
        return
    yield name
    for word in (word for other in others for word in strings(other)):
        yield from (word, f"{word}{name}" if name.startswith(".") else f"{name}.{word}")


def _divisors(node: ast.AST) -> Iterator[ast.AST]:
    while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div):
        yield node.right
        node = node.left
    yield node.args[-1] if isinstance(node, ast.Call) and node.args else node  # Path("lib") / "x.py"


def _text(node: ast.AST) -> str:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""
