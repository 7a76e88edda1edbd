"""Finds the code that a task runs: its script or function, and the local files that this leads to."""

import glob
import hashlib
import json
import os
import re
import stat
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from piply.fresh import python
from piply.fresh.files import Signature, signature
from piply.fresh.plain import plain_shell, plain_sql

_SCRIPTS = (
    ".py", ".sh", ".bash", ".zsh", ".sql", ".ipynb", ".r", ".rmd", ".qmd", ".jl", ".js", ".mjs", ".ts", ".rb",
    ".pl", ".php", ".lua", ".awk", ".sed", ".jq", ".ps1", ".jar", ".mk", "makefile",
)  # fmt: skip
_READERS = (".", "source", "sh", "bash", "python", "python3")
"""Commands whose first argument is code, whatever it is called."""
_WORD = re.compile(r"""'([^'\n]+)'|"([^"\n]+)"|([^\s'";&|<>()=`]+)""")
_VARIABLE = re.compile(r"[A-Za-z_]\w*")
_STANDARD_LIBRARY = os.path.dirname(os.__file__)
_LONGEST_NAME = 255
_LARGEST_SCRIPT = 1 << 20


class Entry(NamedTuple):
    """Where a task's code starts."""

    kind: str
    """`file`, `module`, or `command` for shell text."""
    name: str
    function: str | None = None


class Source(NamedTuple):
    text: bytes
    """Empty for a compiled program, a huge file, or one that a shell sources: it may hold passwords."""
    meaning: str
    """A digest that comments and formatting leave alone, in Python, notebooks, SQL and shell."""
    seen: Signature | None = None
    """How its file looked before it was read."""


class Code:
    """A survey of the files that some entries lead to. `folders` are searched for modules and scripts."""

    def __init__(self, entries: Sequence[Entry], folders: Sequence[str], made: Sequence[str] = ()) -> None:
        self.sources: dict[str, Source] = {}
        self.words: set[str] = set()
        """The names that its strings and scripts mention, such as environment variables."""
        self.context: set[str] = set()
        """The keys of its context that it reads, as in `python.Module`."""
        self.doubt: str | None = None
        self._roots = dict.fromkeys([*folders, *filter(_is_local, sys.path)])
        self._seen: dict[str, Signature | None] = {}
        self._settled = True
        self._whole = set(made)  # there is no more to read of these
        self._pending = list(entries)
        self._imports: dict[str, None] = {}
        self._edits_path = False
        self._sourced: set[str] = set()
        self._search()
        for path in self._sourced.intersection(self.sources):
            self.sources[path] = self.sources[path]._replace(text=b"")
        if any(word.startswith("PIPLY_CONTEXT_") for word in self.words):
            self.context |= python.WHOLE

    def is_current(self) -> bool:
        return self._settled and all(signature(path) == seen for path, seen in self._seen.items())

    def _search(self) -> None:
        """An import is looked for again whenever there is a new place to look in."""
        tried: set[tuple[str, str]] = set()
        while self._pending:
            while self._pending:
                self._follow(self._pending.pop())
            for root, name in [(root, name) for root in self._roots for name in self._imports]:
                # A file that builds a Pipeline imports piply, which is not the user's even if editable.
                if (root, name) not in tried and name.partition(".")[0] != "piply":
                    tried.add((root, name))
                    self._want(self._modules(root, name))
        if self._edits_path and (lost := next(filter(self._is_lost, self._imports), None)):
            self.doubt = f"it changes sys.path, and its module {lost.partition('.')[0]} was not found"

    def _follow(self, entry: Entry) -> None:
        if entry.kind == "command":
            self._read_text(entry.name, None)
        elif entry.kind == "module":
            self._find_entry(entry)
        elif (entry.function or entry.name not in self._whole) and self._is_file(entry.name):
            seen = self._look(entry.name)
            if (
                seen
                and seen.size > _LARGEST_SCRIPT
                and not (entry.function or entry.name.endswith((".py", ".ipynb")))
            ):
                # A dump or a program, too costly to read. Any write counts as a change.
                self.sources[entry.name] = Source(b"", repr(seen), seen)
                self.context |= python.WHOLE
            else:
                self._read_file(entry.name, entry.function)

    def _find_entry(self, entry: Entry) -> None:
        for root in (*self._roots, *sys.path):
            files = list(self._modules(root, entry.name))
            stem = os.path.join(root, *entry.name.split("."))
            if own := [file for file in files if file in (f"{stem}.py", f"{stem}/__init__.py")]:
                if root in self._roots:
                    self._pending.append(Entry("file", own[0], entry.function))
                    self._want(file for file in files if file != own[0])
                else:
                    self._read_installed(own[0], entry.function)
                return
        self.context |= python.WHOLE
        self.doubt = f"the source of the module {entry.name} was not found"

    def _read_installed(self, path: str, function: str | None) -> None:
        """A library's own imports are not followed."""
        with open(path, "rb") as file:
            text = file.read()
        self.sources[path] = Source(text, _digest(text), self._look(path))
        self.context |= python.read(text, function).context

    def _read_file(self, path: str, function: str | None) -> None:
        with open(path, "rb") as file:
            text = file.read()
        if function and path in self.sources:  # it is imported too, or two of its functions are used
            self.context |= python.read(text, function).context
            function = None
        if not function:
            self._whole.add(path)
        if function or path.endswith(".py") or re.match(rb"#!.*python", text):
            meaning = self._read_python(python.read(text, function), path)
        elif path.endswith(".ipynb"):
            text = _cells(text)
            meaning = self._read_notebook(text, path)
        elif b"\0" in text:
            self.context |= python.WHOLE  # nobody can tell what it reads
            self.sources[path] = Source(b"", _digest(text), self._look(path))
            return
        else:
            meaning = self._read_text(text.decode(errors="surrogateescape"), path)
        self.sources[path] = Source(text, _meaning(meaning), self._look(path))

    def _read_python(self, module: python.Module, path: str) -> str:
        folder = os.path.dirname(path)
        self.context |= module.context
        self.doubt = self.doubt or module.doubt
        if not self._is_file(f"{folder}/__init__.py") or not self.sources:
            self._roots[folder] = None
        if os.path.islink(path):  # Python imports from beside the script that a link leads to
            self._roots[os.path.dirname(os.path.realpath(path))] = None
        for name in sorted(module.imports):
            if level := len(name) - len(name.lstrip(".")):
                package = os.path.normpath(os.path.join(folder, *[".."] * (level - 1)))
                self._want([f"{package}/__init__.py", *self._modules(package, name[level:])])
            elif name.partition(".")[0] != "piply":
                self._imports[name] = None
        if module.path_hints is not None:
            self._guess_roots(folder, module.path_hints)
        self.words.update(word for text in module.strings for word in _VARIABLE.findall(text))
        self._want_scripts(
            [word for text in module.strings for word in {text, *text.split(), *_words(text)}], folder
        )
        return module.meaning

    def _read_notebook(self, cells: bytes, path: str) -> str:
        magics = re.compile(rb"^\s*[%!].*", re.MULTILINE)
        shell = self._read_text(b"\n".join(magics.findall(cells)).decode(), path)
        return shell + self._read_python(python.read(magics.sub(b"", cells)), path)

    def _read_text(self, text: str, path: str | None) -> str:
        self.words.update(_VARIABLE.findall(text))
        if path and path.endswith(".sql"):
            return plain_sql(text)
        words = list(_words(text))
        for before, word in pairwise(words):
            if before == "cd":
                self._roots.update(
                    (os.path.normpath(os.path.join(root, word)), None) for root in [*self._roots]
                )
            elif before in _READERS and _may_be_path(word) and not word.startswith("-"):
                paths = [os.path.normpath(os.path.join(root, word)) for root in self._roots]
                self._sourced.update(paths if before in (".", "source") else ())
                self._want(paths)
            elif before in ("-m", "import", "from") and re.fullmatch(r"\w[\w.]*", word):
                self._imports[f"{word}.__main__" if before == "-m" else word] = None
        self._roots.update((root, None) for root in self._python_path(text))
        self._want_scripts(words, path and os.path.dirname(path), programs_too=True)
        return plain_shell(text) if path and path.endswith((".sh", ".bash")) else text

    def _python_path(self, text: str) -> list[str]:
        folders = [
            each for value in re.findall(r"PYTHONPATH=(\S+)", text) for each in value.strip("'\"").split(":")
        ]
        return [os.path.normpath(os.path.join(root, folder)) for root in self._roots for folder in folders]

    def _guess_roots(self, folder: str, hints: Iterable[str]) -> None:
        self._edits_path = True
        anchors = [*self._roots, folder, f"{folder}/..", f"{folder}/../.."]
        # It may be added to another path, as in `here + "/lib"`.
        names = {name for hint in hints if _may_be_path(hint) for name in (hint, hint.lstrip("/"))}
        for anchor in anchors:
            for hint in ["", *sorted(names)]:
                if os.path.isdir(root := os.path.normpath(os.path.join(anchor, hint))) and _is_local(root):
                    self._roots[root] = None

    def _want_scripts(self, words: Iterable[str], folder: str | None, *, programs_too: bool = False) -> None:
        """Data files are not code: they count only as `inputs`."""
        for word in sorted(set(filter(_may_be_path, words))):
            is_script = looks_like_code(word) or word == "make"
            if is_script or (programs_too and "/" in word and "." not in os.path.basename(word)):
                # After `$(dirname "$0")` or `$HERE`, the rest is a path from some folder that is searched.
                names = {"Makefile"} if word == "make" else {word, re.sub(r"^(\$\{?\w+\}?)?/", "", word)}
                roots = [*self._roots, *filter(None, [folder])]
                paths = [
                    os.path.normpath(os.path.join(root, name)) for root in roots for name in sorted(names)
                ]
                if is_script and "*" in os.path.basename(word):
                    paths = [match for path in paths for match in self._matches(path)]
                self._want(path for path in paths if is_script or self._is_own_program(path))

    def _matches(self, path: str) -> list[str]:
        """The files that a name such as `migrations/*.sql` stands for."""
        folder, pattern = os.path.split(path)
        names = glob.glob(pattern, root_dir=folder) if self._look(folder) else []
        return [f"{folder}/{name}" for name in sorted(names)]

    def _is_own_program(self, path: str) -> bool:
        inside = any(path.startswith(f"{root}/") for root in self._roots)
        return inside and self._is_file(path) and os.access(path, os.X_OK) and not os.path.islink(path)

    def _want(self, paths: Iterable[str]) -> None:
        self._pending += [Entry("file", path) for path in paths if path not in self._whole]

    def _modules(self, root: str, name: str) -> Iterator[str]:
        """The files that importing a dotted name from a folder would run."""
        for part in name.split("."):
            if part == "*" and os.path.isdir(root):  # `__all__` may name any of them
                yield from (f"{root}/{each}" for each in sorted(os.listdir(root)) if each.endswith(".py"))
            root = os.path.join(root, part)
            yield from filter(self._is_file, [f"{root}.py"])
            if not self._look(root):
                return
            yield from filter(self._is_file, [f"{root}/__init__.py"])

    def _is_lost(self, name: str) -> bool:
        from importlib.machinery import PathFinder

        top = name.partition(".")[0]
        return top not in sys.stdlib_module_names and not PathFinder.find_spec(top, [*self._roots, *sys.path])

    def _is_file(self, path: str) -> bool:
        seen = self._look(path)
        return seen is not None and stat.S_ISREG(seen.mode)

    def _look(self, path: str) -> Signature | None:
        if path not in self._seen:
            seen = self._seen[path] = signature(path)
            self._settled &= seen is None or seen.settles_in() <= 0
        return self._seen[path]


def survey(entries: Sequence[Entry], folders: Sequence[str], made: Sequence[str] = ()) -> Code:
    """Many tasks share their code, so a survey is kept for as long as no file that it looked for changes.

    `made` are files that the task writes, such as `dump.sql`. They are not its code.
    """
    kept = _shelf(tuple(entries), tuple(folders), tuple(made))
    if not (kept and kept[0].is_current()):
        kept[:] = [Code(entries, folders, made)]
    return kept[0]


@lru_cache(maxsize=256)
def _shelf(*_key: tuple[object, ...]) -> list[Code]:
    return []


def looks_like_code(name: str) -> bool:
    return name.lower().endswith(_SCRIPTS)


def drop_old_bytecode(path: str) -> None:
    """Python trusts bytecode after an edit of the same size in the same second, and runs the old code."""
    folder, name = os.path.split(path)
    source = signature(path)
    if source and name.endswith(".py"):
        for cached in glob.glob(f"{glob.escape(f'{folder}/__pycache__/{name[:-3]}')}.*.pyc"):
            with suppress(OSError):
                if os.stat(cached).st_mtime_ns <= source.changed_ns:
                    os.unlink(cached)


def _cells(notebook: bytes) -> bytes:
    try:
        cells = json.loads(notebook)["cells"]
        return "\n\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code").encode()
    except (ValueError, KeyError, TypeError):
        return notebook.decode(errors="replace").encode()  # running it will say what is wrong


def _words(text: str) -> Iterator[str]:
    for single, double, bare in _WORD.findall(text):
        yield bare or single or double
        if not bare:
            yield from _words(single or double)


def _may_be_path(word: str) -> bool:
    return 0 < len(word) <= _LONGEST_NAME and word.isprintable()


def _is_local(folder: str) -> bool:
    is_library = folder.startswith(_STANDARD_LIBRARY) or re.search(r"/(site|dist)-packages|\.zip$", folder)
    return os.path.isabs(folder) and not is_library and folder != os.path.dirname(sys.executable)


@lru_cache(maxsize=1024)
def _meaning(text: str) -> str:
    return _digest(text.encode(errors="backslashreplace"))


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]
