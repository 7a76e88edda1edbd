"""Hides secrets, as they are and in the spellings that programs commonly give them."""

from __future__ import annotations

from functools import lru_cache

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

MASK = "***"
_SHORTEST_PART = 4  # A shorter line of a secret, such as `},`, would only garble the log.
_SHORTEST_BASE64 = 7
_BASE64_LINE = 76
_FLOOD = 4096


def mask(text: str, secrets: Iterable[str]) -> str:
    if not (secrets := tuple(secrets)):
        return text
    return Masker(secrets).feed(to_bytes(text), final=True).decode(errors="surrogateescape")


def to_bytes(text: str) -> bytes:
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:  # Half of a UTF-16 pair, which JSON allows.
        return text.encode(errors="backslashreplace")


class Masker:
    """Masks one stream. It holds back only an ending that may be the start of a secret."""

    def __init__(self, secrets: Iterable[str]) -> None:
        self._forms = {form for secret in secrets for form in _forms(secret)}
        self._held = b""
        self._hidden = 0
        """How much of what is held lies under a mask that already went out."""

    def feed(self, chunk: bytes, *, final: bool = False) -> bytes:
        if not self._forms:
            return chunk
        data = self._held + chunk
        cut = len(data) if final else min(_unfinished(data, form) for form in self._forms)
        pieces, position = [], self._hidden
        for start, end in sorted(span for form in self._forms for span in _spans(data, form, cut)):
            if start >= position:
                pieces += [data[position:start], MASK.encode()]
            position = max(position, end)
        pieces.append(data[position:cut])
        self._held, self._hidden = data[cut:], max(position - cut, 0)
        return b"".join(pieces)


def _spans(data: bytes, form: bytes, before: int) -> Iterator[tuple[int, int]]:
    # A search for one byte is ten times as fast, and in a flood of output one is usually missing.
    if len(data) > _FLOOD and not all(byte in data for byte in set(form)):
        return
    start = data.find(form)
    while 0 <= start < before:
        yield start, start + len(form)
        start = data.find(form, start + 1)


def _unfinished(data: bytes, form: bytes) -> int:
    """Where the longest ending of `data` starts that more input could complete to `form`."""
    start = data.find(form[0], max(len(data) - len(form) + 1, 0))
    while start >= 0 and not form.startswith(data[start:]):
        start = data.find(form[0], start + 1)
    return len(data) if start < 0 else start


@lru_cache(maxsize=256)
def _forms(secret: str) -> frozenset[bytes]:
    if not secret.strip():
        return frozenset()
    # Lines alone too: programs indent them, prefix them and change their endings.
    lines = {line for line in map(str.strip, secret.splitlines()) if len(line) >= _SHORTEST_PART}
    texts = {secret.strip(), *lines, *_escaped(secret), *_url_encoded(secret)}
    return frozenset({*map(to_bytes, texts), *_base64(to_bytes(secret))})


def _escaped(secret: str) -> Iterator[str]:
    import json

    for ascii_only in (True, False):
        once = json.dumps(secret, ensure_ascii=ascii_only)[1:-1]
        yield from (once, once.replace("/", "\\/"), json.dumps(once, ensure_ascii=ascii_only)[1:-1])
    # Whether repr escapes a single quote depends on the text around the secret.
    for literal in (repr(secret)[1:-1], repr(secret + '"')[1:-2], repr(to_bytes(secret))[2:-1]):
        yield from (literal, json.dumps(literal)[1:-1])
    for quote in ("''", "'\\''", "'\"'\"'"):
        yield secret.replace("'", quote)


def _url_encoded(secret: str) -> Iterator[str]:
    import re
    from urllib.parse import quote, quote_plus

    raw = to_bytes(secret)
    for encoded in (quote(raw), quote(raw, safe=""), quote_plus(raw), quote(raw, safe="!*'()")):
        yield from (encoded, re.sub("%..", lambda escape: escape[0].lower(), encoded))


def _base64(raw: bytes) -> Iterator[bytes]:
    """Inside longer data (`user:password`), a secret has one of three spellings, by its offset."""
    from base64 import b64encode, urlsafe_b64encode

    for encode in (b64encode, urlsafe_b64encode):
        parts = [encode(raw)]
        for offset in range(3):
            # Only the characters that no neighbouring byte has a share in.
            parts.append(encode(bytes(offset) + raw)[(offset * 8 + 5) // 6 : (offset + len(raw)) * 8 // 6])
        parts += [parts[1][at : at + _BASE64_LINE] for at in range(0, len(parts[1]), _BASE64_LINE)]
        yield from (part for part in parts if len(part) >= _SHORTEST_BASE64)
