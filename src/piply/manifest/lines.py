"""Finds the line of a key. Only mistakes need one, so the file is parsed again for them."""

import contextlib
from collections.abc import Iterator

from yaml import CSafeLoader, MappingNode, Node, SequenceNode, YAMLError, compose_all

from piply.manifest import mr_piply, syntax
from piply.manifest.models.kinds import SECTIONS
from piply.manifest.resource import Document, KeyPath, Resource

Entries = dict[str | int, tuple[Node, Node]]


class Lines:
    """The lines of one file, as far as `syntax` found it readable, and so safe to compose."""

    def __init__(self, document: Document, roots: list[syntax.Root]) -> None:
        self._roots: dict[int, Node] = {}
        self._entries: dict[int, Entries] = {}
        last = roots[-1].line if roots else 0
        nodes = compose_all(document.content, CSafeLoader)
        with contextlib.suppress(YAMLError):
            while last not in self._roots and roots and (node := next(nodes, None)):
                self._roots[node.start_mark.line + 1] = node

    def of_key(self, root_line: int, path: KeyPath) -> int:
        """The line of the deepest part of the path that was written."""
        line, node = root_line, self._roots.get(root_line)
        for part in path:
            entries = self._children(node) if node else {}
            spellings = (part, *mr_piply.spellings(part), *_SHORTHANDS.get(part, ()))
            if found := next((entries[key] for key in spellings if key in entries), None):
                line, node = found[0].start_mark.line + 1, found[1]
            elif part != 0:  # A lone value stands for a list of one.
                break
        return line

    def of_resource(self, resource: Resource, path: KeyPath) -> int:
        root = self._roots.get(resource.line)
        if root and "kind" in self._children(root):
            return self.of_key(resource.line, ("spec", *path)) if path else resource.line
        if resource.kind == "Workspace":
            return self.of_key(resource.line, path)
        section = next(section for section, kind in SECTIONS.items() if kind == resource.kind)
        root_line = max((line for line in self._roots if line <= resource.line), default=resource.line)
        return self.of_key(root_line, (section, resource.name, *path))

    def _children(self, node: Node) -> Entries:
        if id(node) not in self._entries:
            self._entries[id(node)] = dict(self._pairs(node))
        return self._entries[id(node)]

    def _pairs(self, node: Node) -> Iterator[tuple[str | int, tuple[Node, Node]]]:
        """Later pairs win."""
        if isinstance(node, SequenceNode):
            yield from ((index, (item, item)) for index, item in enumerate(node.value))
        elif isinstance(node, MappingNode):
            for key, value in node.value:
                if key.value == "<<":
                    for source in reversed(value.value if isinstance(value, SequenceNode) else [value]):
                        yield from self._children(source).items()
            yield from ((key.value.rstrip("*"), (key, value)) for key, value in node.value)
            yield from ((key.value, (key, value)) for key, value in node.value)


_SHORTHANDS: dict[str | int, tuple[str, ...]] = {
    "path": ("call", "callable"),
    "module": ("call", "callable"),
    "function": ("call", "callable"),
    "every": ("interval_seconds",),
}
