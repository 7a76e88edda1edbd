"""Pastes authored variables into templates. What remains in the holes afterwards is data."""

from collections.abc import Container, Mapping
from typing import NamedTuple

from piply.errors import InputError
from piply.plan.substitution.template import HOLE, MAX_SIZE, Placeholder, Template, parse, too_large

MAX_DEPTH = 64
MAX_TOTAL = 32 * MAX_SIZE
PAST_TOTAL = "The variables together resolve to more than the limit of 32 MB."


class _Pasted(NamedTuple):
    template: Template
    depth: int


class Variables:
    """Each variable is resolved once, so variables that multiply cost no more than their size."""

    def __init__(self, authored: Mapping[str, str], overridden: Container[str] = ()) -> None:
        self._authored = authored
        self._overridden = overridden
        self._resolved: dict[str, _Pasted] = {}
        self._room = MAX_TOTAL

    def paste(self, text: str) -> Template:
        template = parse(text)
        for hole in template.holes:
            if self._is_variable(hole, ()):
                return self._paste(template, ()).template
        return template

    def resolve(self, name: str) -> Template:
        return self._resolve(name, ()).template

    def _is_variable(self, hole: Placeholder, path: tuple[str, ...]) -> bool:
        if hole.name not in self._authored or hole.name in self._overridden:
            return False
        # `HOME: ${HOME}` reads the environment.
        return hole.kind == "name" or (hole.kind == "dollar" and path[-1:] != (hole.name,))

    def _resolve(self, name: str, path: tuple[str, ...]) -> _Pasted:
        if name in path:
            cycle = " -> ".join([*path[path.index(name) :], name])
            raise InputError(f"Variables use each other in a cycle: {cycle}. Give one of them another name.")
        pasted = self._resolved.get(name)
        if len(path) + (pasted.depth if pasted else 1) > MAX_DEPTH:
            raise InputError(f"Variable '{path[0]}' nests more than the limit of {MAX_DEPTH} variables.")
        if pasted is None:
            pasted = self._resolved[name] = self._paste(parse(self._authored[name]), (*path, name))
        return pasted

    def _paste(self, template: Template, path: tuple[str, ...]) -> _Pasted:
        parts = [self._part(hole, path) for hole in template.holes]
        size = sum(len(part.template.text) for part in parts)
        if path:
            size += len(template.text) - len(parts)
        if size > MAX_SIZE:
            raise too_large(f"Variable '{path[-1]}'" if path else "The text")
        if path:
            self._reserve(size + 8 * sum(len(part.template.holes) for part in parts))
        text = template.fill(part.template.text for part in parts)
        holes = tuple(hole for part in parts for hole in part.template.holes)
        return _Pasted(Template(text, holes), 1 + max((part.depth for part in parts), default=0))

    def _part(self, hole: Placeholder, path: tuple[str, ...]) -> _Pasted:
        if self._is_variable(hole, path):
            return self._resolve(hole.name, path)
        if path and hole.kind == "dollar":
            hole = hole._replace(kind="environment")
        return _Pasted(Template(HOLE, (hole,)), 0)

    def _reserve(self, size: int) -> None:
        if size > self._room:
            raise InputError(PAST_TOTAL)
        self._room -= size
