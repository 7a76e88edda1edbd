"""YAML bytes to dicts, lists and the text that was typed.

This walks libyaml's events itself, because PyYAML's loaders retype text, keep the last of two equal keys,
expand aliases without bound, and recurse in C as deep as the file says.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from yaml import YAMLError, events
from yaml.cyaml import CParser  # type: ignore[attr-defined]

from piply.errors import Problem
from piply.manifest import typos
from piply.manifest.limits import MAX_BYTES, MAX_DEPTH, MAX_MISTAKES, TOO_DEEP, TOO_LARGE
from piply.manifest.resource import Document
from piply.manifest.shapes import Quoted

_NULLS = frozenset(("", "~", "null", "Null", "NULL"))
_STRING_TAG = "tag:yaml.org,2002:str"


class Root(NamedTuple):
    """One YAML document of a file."""

    value: Any
    line: int
    lines: dict[int, dict[str, int]]
    """The line of each key in the root and the mappings just beneath it, by the mapping's `id`."""
    lenders: set[str]
    """The root's keys that hold an anchor which is used under another."""


class _Anchor(NamedTuple):
    value: Any
    size: int
    height: int
    section: str


class _UnreadableError(Exception):
    """Nothing after this point can be read."""


def parse(document: Document, *, private: bool = False) -> tuple[list[Root], list[Problem]]:
    """The documents that are not empty, as far as the file can be read. No problem quotes a private file."""
    if len(document.content) > MAX_BYTES:
        return [], [Problem(document.file, None, TOO_LARGE)]
    walk = _Walk(document, private)
    try:
        walk.stream()
    except YAMLError as error:
        walk.problems.append(typos.explain(error, document))
    except _UnreadableError:
        pass
    # The first problem of a line is the cause of the others.
    by_line = {problem.line: problem for problem in reversed(walk.problems)}
    return walk.roots, list(reversed(by_line.values()))


class _Walk:
    def __init__(self, document: Document, private: bool) -> None:
        self.file = document.file
        self.shown: Callable[[str], str] = (lambda _: "...") if private else str
        self.next: Callable[[], Any] = CParser(document.content).get_event
        self.roots: list[Root] = []
        self.problems: list[Problem] = []
        self.anchors: dict[str, _Anchor] = {}
        self.lines: dict[int, dict[str, int]] = {}
        self.section = ""
        self.lenders: set[str] = set()
        self.size = len(document.content)
        self.deepest = 0
        self.last: Any = None
        self.garbled = False

    def stream(self) -> None:
        while (event := self.next()) is not None:
            if type(event) is events.DocumentStartEvent:
                self.anchors, self.lines, self.lenders = {}, {}, set()
                first, self.garbled = self.next(), False
                value = self.node(first, 1)
                # What a mistyped document seems to say would only raise further, misleading, problems.
                if value is not None and not self.garbled:
                    self.roots.append(Root(value, first.start_mark.line + 1, self.lines, self.lenders))

    def report(self, event: Any, message: str, *, garbles: bool = True) -> None:
        self.garbled |= garbles
        self.problems.append(Problem(self.file, event.start_mark.line + 1, message))
        if len(self.problems) > MAX_MISTAKES:
            self.problems.append(Problem(self.file, None, "too many mistakes to read on"))
            raise _UnreadableError

    def give_up(self, event: Any, message: str) -> _UnreadableError:
        self.report(event, message)
        return _UnreadableError()

    def node(self, event: Any, depth: int) -> Any:
        kind = type(event)
        if kind is events.AliasEvent:
            return self.alias(event, depth)
        if event.anchor is not None:
            return self.anchored(event, depth)
        if event.tag is not None and event.tag != _STRING_TAG:
            self.report(event, "YAML tags are not supported: put text that starts with '!' in quotes")
        if kind is events.ScalarEvent:
            return self.scalar(event)
        if depth > self.deepest:
            self.reach(event, depth)
        return self.mapping(event, depth) if kind is events.MappingStartEvent else self.sequence(depth)

    def reach(self, event: Any, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise self.give_up(event, TOO_DEEP)
        self.deepest = max(self.deepest, depth)

    def scalar(self, event: Any) -> str | None:
        text: str = event.value
        if event.style or event.tag:
            if "\0" in text:
                self.report(event, "text cannot hold a NUL character")
            return Quoted(text)
        if not text.isascii() and (typo := typos.in_unquoted(text)):
            self.report(event, typo)
        return None if text in _NULLS else text

    def sequence(self, depth: int) -> list[Any]:
        items = []
        while type(event := self.next()) is not events.SequenceEndEvent:
            items.append(self.node(event, depth + 1))
        self.last = event
        return items

    def mapping(self, start: Any, depth: int) -> dict[str, Any]:
        entries: dict[str, Any] = {}
        lines: dict[str, int] = {}
        merge = None
        value: Any = None
        while type(event := self.next()) is not events.MappingEndEvent:
            key = self.key(event, depth)
            if key in entries:
                self.report(event, f"the key '{self.shown(key)}' appears twice in one mapping", garbles=False)
            if depth == 1:
                self.section = key
            before, value = value, self.next()
            entries[key] = self.node(value, depth + 1)
            if entries[key] is None and start.flow_style and _is_cut_off(before, event, value):
                self.report(event, "inside { }, a comma ends a value: put a value that holds one in quotes")
            if key == "<<" and not getattr(event, "style", None):
                merge = event
            if depth <= 2:
                lines[key] = event.start_mark.line + 1
        self.last = event
        if (
            start.flow_style
            and len(entries) == 1
            and entries[key] is None
            and getattr(value, "value", None) == ""
        ):
            braced = f"{{{self.shown(key)}}}"
            advice = f'put the whole value in quotes, as in "{braced}"'
            self.report(start, f"YAML reads {braced} as a mapping: {advice}")
        if merge:
            entries = self.merged(merge, entries)
        if depth <= 2:
            self.lines[id(entries)] = lines
        return entries

    def key(self, event: Any, depth: int) -> str:
        key = self.node(event, depth + 1)
        if type(key) is str:
            return key
        if type(event) is events.ScalarEvent:
            return str(event.value)
        if not isinstance(key, str):
            raise self.give_up(event, "a key must be text: put a value that starts with '{' or '[' in quotes")
        return str(key)

    def merged(self, event: Any, entries: dict[str, Any]) -> dict[str, Any]:
        """The mapping's own keys win over those of `<<`, and among those the first does."""
        sources = entries.pop("<<")
        inherited: dict[str, Any] = {}
        for source in sources if isinstance(sources, list) else [sources]:
            if isinstance(source, dict):
                inherited |= {key: value for key, value in source.items() if key not in inherited}
            else:
                self.report(event, "'<<' merges a mapping or a list of mappings, as in `<<: *defaults`")
        return inherited | entries

    def anchored(self, event: Any, depth: int) -> Any:
        name, event.anchor = event.anchor, None
        size, deepest, self.deepest, self.last = self.size, self.deepest, depth - 1, event
        value = self.node(event, depth)
        written = self.last.end_mark.index - event.start_mark.index
        self.anchors[name] = _Anchor(
            value, written + self.size - size, self.deepest - depth + 1, self.section
        )
        self.deepest = max(self.deepest, deepest)
        return value

    def alias(self, event: Any, depth: int) -> Any:
        anchor = self.anchors.get(event.anchor)
        if anchor is None:
            advice = "Put text that starts with '*' in quotes."
            raise self.give_up(
                event,
                f"no anchor &{self.shown(event.anchor)} ends before this in the same document. {advice}",
            )
        self.size += anchor.size
        if self.size > MAX_BYTES:
            raise self.give_up(event, f"{TOO_LARGE}, and its aliases expand to more")
        self.reach(event, depth - 1 + anchor.height)
        if anchor.section != self.section:
            self.lenders.add(anchor.section)
        return anchor.value


def _is_cut_off(before: Any, key: Any, value: Any) -> bool:
    """Whether a key without a value is the rest of the unquoted value before it, as in `{columns: a,b}`."""
    is_unquoted = type(before) is events.ScalarEvent and before.value and not before.style
    if not is_unquoted or getattr(value, "value", None):
        return False
    has_no_colon = value.start_mark.index == key.end_mark.index
    return bool(has_no_colon or key.start_mark.index == before.end_mark.index + 1)
