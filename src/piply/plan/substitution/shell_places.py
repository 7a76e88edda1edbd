"""Reads just enough of the shell's grammar to tell how each hole of a script is quoted."""

import re
from enum import Enum, auto
from functools import lru_cache

from piply.errors import InputError
from piply.plan.substitution.template import HOLE, REMEMBERED

MAX_NESTING = 64


class Place(Enum):
    ALONE = auto()
    """A whole unquoted word."""
    BARE = auto()
    DOUBLE = auto()
    """In double quotes, or in a here-document that expands."""
    SINGLE = auto()
    COMMENT = auto()
    ARITHMETIC = auto()
    LITERAL = auto()
    """In a quoted here-document."""
    AMBIGUOUS = auto()
    """Where shells disagree about quotes, or expand twice."""
    ESCAPED = auto()
    """After a backslash."""
    AFTER_DOLLAR = auto()
    DELIMITER = auto()
    """Where it could decide the end of a here-document."""


_SYNTAX = re.compile(r"""['"\\$`#(\[{]|<<|>&|let\s|\s-\w*i""")
_LONE_HOLE = re.compile(r"((?<![^ \t\n])\0(?![^ \t\n;&|<>]))|\0")
_TOKEN = re.compile(r"(?:[ \t]|\\\n)*(<<<|<<-?|[<>]&|\(\(|[\n;&|<>()#]|)")
_IN_WORD = re.compile(r"""[ \t\n;&|<>()'"\\$`\0]""")
_IN_DOUBLE = re.compile(r'["\\$`\0]')
_IN_DOCUMENT = re.compile(r"[\\$`\0]")
_IN_BRACES = re.compile(r"""[}'"\\$`\0]""")
_IN_ARITHMETIC = re.compile(r"[()\[\]\\$`\0]")
_BACKTICKED = re.compile(r"(?:[^`\\]|\\.)*+", re.DOTALL)
_ANSI_QUOTED = re.compile(r"(?:[^'\\]|\\.)*+", re.DOTALL)
_WORD_OPERATOR = re.compile(r"(?:\w+|[@*])(?:\[[\w@*]+\])?(?::?[-=+?]|[#%/])")
_DELIMITER = re.compile(r"""[ \t]*((?:[^\s;&|<>()'"\\]|\\.|'[^']*'|"[^"]*")*+)""")
_QUOTING = re.compile(r"""\\(.)|'([^']*)'|"([^"]*)\"""")
_SUBSCRIPT = re.compile(r"\w*\[([^\]]*)\]\+?=")
_RANGE = re.compile(r"\{[-\d\0]+\.\.[-\d\0.]+\}")
_BEFORE_COMMAND = {"if", "then", "elif", "else", "while", "until", "do", "!", "{", "time"}
_COMPARISONS = {"-eq", "-ne", "-lt", "-le", "-gt", "-ge"}
_DECLARATIONS = {"declare", "typeset", "local"}


@lru_cache(maxsize=REMEMBERED)
def places(text: str) -> tuple[Place, ...]:
    """The place of each hole in `text`."""
    if not _SYNTAX.search(text):
        return tuple([Place.ALONE if alone else Place.BARE for alone in _LONE_HOLE.findall(text)])
    found: list[Place] = []
    _Reader(text, found, 0).commands()
    return tuple(found)


def delimiter_lines(text: str) -> int:
    """How many lines of `text` could end one of its here-documents."""
    delimiters = {_QUOTING.sub(r"\1\2\3", word) for word in re.findall(f"<<-?{_DELIMITER.pattern}", text)}
    return sum(line.lstrip("\t") in delimiters for line in text.split("\n"))


class _Command:
    """What the earlier words of a simple command mean for the next."""

    def __init__(self) -> None:
        self.name: str | None = None
        self.previous = ""
        self.previous_holes: list[int] = []
        self.numeric = False
        self.in_test = False

    def add(self, word: str, holes: list[int]) -> list[int]:
        """Take the next word, and answer with the holes that bash would evaluate as arithmetic."""
        evaluated = self._evaluated(word, holes)
        if word == "{":
            self.name = None
        elif self.name is None and word not in _BEFORE_COMMAND:
            self.name = word
            self.numeric = word == "let"
        if self.name in _DECLARATIONS and word.startswith("-") and "i" in word:
            self.numeric = True
        if word in ("[[", "]]"):
            self.in_test = word == self.name == "[["
        self.previous, self.previous_holes = word, holes
        return evaluated

    def _evaluated(self, word: str, holes: list[int]) -> list[int]:
        if self.in_test and word in _COMPARISONS:
            return self.previous_holes
        if self.numeric or (self.in_test and (self.previous in _COMPARISONS or self.previous == "-v")):
            return holes
        if holes and (subscript := _SUBSCRIPT.match(word)):
            return holes[: subscript[1].count(HOLE)]
        return holes if _RANGE.fullmatch(word) else []


class _Reader:
    """Recursive descent. Each method starts after its opening mark and ends after its closing one."""

    def __init__(self, text: str, found: list[Place], depth: int) -> None:
        self.text = text
        self.at = 0
        self.found = found
        self.depth = depth
        self.word_holes: list[int] = []
        self.documents: list[tuple[str, bool]] = []

    def commands(self, nested: bool = False) -> None:
        outer_holes = self.word_holes
        opened: list[str] = []
        command = _Command()
        while self.at < len(self.text):
            operator = self._take(_TOKEN)[1]
            if not operator:
                self._command_word(command, opened)
            elif operator == ")" and nested and not opened:
                break
            else:
                self._operator(operator, opened)
                if operator in "\n;&|()" and not command.in_test:
                    command = _Command()
        self.word_holes = outer_holes

    def _command_word(self, command: _Command, opened: list[str]) -> None:
        word = self._word()
        # The patterns of a `case` end with a parenthesis that closes nothing.
        if word == "case" and command.name is None:
            opened.append(word)
        elif word == "esac" and opened[-1:] == ["case"] and command.name in (None, "case"):
            opened.pop()
        self._restrict(command.add(word, self.word_holes), Place.ARITHMETIC)

    def _operator(self, operator: str, opened: list[str]) -> None:
        match operator:
            case "(":
                opened.append(operator)
            case ")" if opened[-1:] == ["("]:
                opened.pop()
            case "((":
                self._arithmetic(2)
            case "#":
                self._skip(self._find("\n"), Place.COMMENT)
            case "<<" | "<<-":
                self._delimiter(strips_tabs=operator == "<<-")
            case ">&" | "<&":
                while self.text.startswith((" ", "\t"), self.at):
                    self.at += 1
                self._word()
                self._restrict(self.word_holes, Place.ARITHMETIC)
            case "\n":
                documents, self.documents = self.documents, []
                for word, strips_tabs in documents:
                    self._document(word, strips_tabs)

    def _word(self) -> str:
        start = self.at
        self.word_holes = []
        while mark := self._next(_IN_WORD):
            if mark in " \t\n;&|<>()":
                self.at -= 1
                break
            self._unquoted(mark)
        word = self.text[start : self.at]
        if word == HOLE:
            self.found[-1] = Place.ALONE
        return word

    def _unquoted(self, mark: str) -> None:
        if mark == "'":
            self._skip(self._find("'"), Place.SINGLE)
            self.at += 1
        elif mark == '"':
            self._double()
        elif mark == "$" and self.text.startswith("'", self.at):
            self.at += 1
            self._skip(self._peek(_ANSI_QUOTED).end(), Place.AMBIGUOUS)
            self.at += 1
        else:
            self._expansion(mark, Place.BARE)

    def _double(self) -> None:
        while (mark := self._next(_IN_DOUBLE)) not in ('"', ""):
            self._expansion(mark, Place.DOUBLE)

    def _expansion(self, mark: str, place: Place, in_document: bool = False) -> None:
        """One of the four marks that keep their meaning inside double quotes."""
        if mark == HOLE:
            self._skip(self.at, place, start=self.at - 1)
            return
        if mark == "\\":
            self._skip(self.at + 1, Place.ESCAPED)
            return
        self.depth += 1
        if self.depth > MAX_NESTING:
            raise InputError(f"The command nests more than the limit of {MAX_NESTING} levels.")
        if mark == "`":
            self._backticks(place, in_document)
        else:
            self._dollar(place, in_document)
        self.depth -= 1

    def _dollar(self, place: Place, in_document: bool) -> None:
        following = self.text[self.at : self.at + 2]
        if not following.startswith(("(", "[", "{", "$", HOLE)):
            return
        self.at += 1
        if following == "((" or following[0] == "[":
            self._arithmetic(1)
        elif following[0] == "(":
            self.commands(nested=True)
        elif following[0] == "{":
            self._parameter(place, in_document)
        elif following[0] == HOLE:
            self.found.append(Place.AFTER_DOLLAR)

    def _arithmetic(self, unclosed: int) -> None:
        while unclosed and (mark := self._next(_IN_ARITHMETIC)):
            if mark in "()[]":
                unclosed += 1 if mark in "([" else -1
            else:
                self._numeric(mark)

    def _numeric(self, mark: str) -> None:
        before = len(self.word_holes)
        self._expansion(mark, Place.ARITHMETIC)
        self._restrict(self.word_holes[before:], Place.ARITHMETIC)

    def _parameter(self, place: Place, in_document: bool) -> None:
        """`${NAME:-word}` and its kin take any data; offsets and subscripts are arithmetic."""
        before = len(self.word_holes)
        takes_word = _WORD_OPERATOR.match(self.text, self.at)
        ambiguous = in_document
        while (mark := self._next(_IN_BRACES)) not in ("}", ""):
            if place is Place.BARE or mark == '"':
                self._unquoted(mark)
            elif mark == "'":
                ambiguous = True
            else:
                self._expansion(mark, Place.BARE if mark == HOLE else place, in_document)
        if ambiguous or not takes_word:
            self._restrict(self.word_holes[before:], Place.AMBIGUOUS if takes_word else Place.ARITHMETIC)

    def _backticks(self, place: Place, in_document: bool) -> None:
        """The shell removes one level of backslashes, and only then reads the command."""
        body = self._peek(_BACKTICKED)[0]
        if "\\\0" in body:
            self._skip(self.at + len(body), Place.ESCAPED)
        elif in_document and '\\"' in body:
            self._skip(self.at + len(body), Place.AMBIGUOUS)
        else:
            escape = r'\\([$`\\"])' if place is Place.DOUBLE else r"\\([$`\\])"
            _Reader(re.sub(escape, r"\1", body), self.found, self.depth).commands()
            self.at += len(body)
        self.at += 1

    def _delimiter(self, strips_tabs: bool) -> None:
        word = self._peek(_DELIMITER)
        self._skip(word.end(), Place.DELIMITER)
        self.documents.append((word[1], strips_tabs))

    def _document(self, word: str, strips_tabs: bool) -> None:
        delimiter = _QUOTING.sub(r"\1\2\3", word)
        indent = "\t*" if strips_tabs else ""
        # In a document that expands, a backslash joins the next line to its own.
        unjoined = r"(?<![^\\]\\\n)" if delimiter == word else ""
        last_line = re.compile(f"^{unjoined}{indent}{re.escape(delimiter)}$", re.MULTILINE)
        last = last_line.search(self.text, self.at)
        end = last.start() if last else len(self.text)
        if not last:
            self._skip(end, Place.AMBIGUOUS if delimiter == word else Place.LITERAL)
        elif delimiter == word:
            body = _Reader(self.text[self.at : end], self.found, self.depth)
            while mark := body._next(_IN_DOCUMENT):
                body._expansion(mark, Place.DOUBLE, in_document=True)
        else:
            self._skip(end, Place.LITERAL)
        self.at = last.end() if last else end

    def _restrict(self, holes: list[int], place: Place) -> None:
        for index in holes:
            if self.found[index] in (Place.ALONE, Place.BARE, Place.DOUBLE, Place.SINGLE, Place.AMBIGUOUS):
                self.found[index] = place

    def _skip(self, end: int, place: Place, start: int | None = None) -> None:
        """Move to `end`, and give `place` to every hole on the way."""
        for _ in range(self.text.count(HOLE, self.at if start is None else start, end)):
            self.word_holes.append(len(self.found))
            self.found.append(place)
        self.at = end

    def _next(self, marks: re.Pattern[str]) -> str:
        match = marks.search(self.text, self.at)
        self.at = match.end() if match else len(self.text)
        return match[0] if match else ""

    def _find(self, mark: str) -> int:
        index = self.text.find(mark, self.at)
        return len(self.text) if index < 0 else index

    def _peek(self, pattern: re.Pattern[str]) -> re.Match[str]:
        match = pattern.match(self.text, self.at)
        assert match, "these patterns also match nothing"
        return match

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str]:
        match = self._peek(pattern)
        self.at = match.end()
        return match
