"""Files beside the manifests as text, and the characters that word processors and web pages leave in text."""

import json
import re

from piply.errors import InputError

ODD_SPACE = "[\u00a0\u1680\u2000-\u200b\u202f\u205f\u2060\ufeff]"
CURLY_QUOTE = "[\u2018\u2019\u201a\u201c\u201d\u201e]"


def decode(content: bytes, file: str) -> str:
    """UTF-8 or UTF-16, with any line ends. No message quotes the file, which may hold secrets."""
    try:
        text = re.sub(r"\r\n?", "\n", content.decode(json.detect_encoding(content)))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"{file}:{line}: this is not UTF-8 text. Save it as UTF-8.") from None
    if "\0" in text:
        raise InputError(f"{file}:{line_at(text, text.index(chr(0)))}: text cannot hold a NUL character.")
    return text


def line_at(text: str, index: int) -> int:
    return text.count("\n", 0, index) + 1


def lookalike(character: str) -> str:
    """What to do about an odd space or a curly quote that stands where a plain one was meant."""
    if re.match(CURLY_QUOTE, character):
        return "curly quotes do not quote: type straight ones (\" or '), or quote the text to keep them"
    return "there is a no-break or invisible space here: type an ordinary one, or quote the text to keep it"


def composed(name: str) -> str:
    """macOS may save é as two characters, where a keyboard types one."""
    if name.isascii():
        return str(name)
    from unicodedata import normalize

    return str(normalize("NFC", name))
