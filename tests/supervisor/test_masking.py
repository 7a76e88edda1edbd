import base64
import json
import shlex
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from piply.supervisor.masking import Masker, mask

SECRET = "pä'ss \"w/rd\\+?>~canary"


@pytest.mark.parametrize(
    "spell",
    [str, repr, json.dumps, quote, quote_plus, shlex.quote, str.encode, lambda text: json.dumps(repr(text))],
)
def test_common_spellings_are_masked(spell):
    assert "canary" not in mask(str(spell(f"the {SECRET}!")), [SECRET])


@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode])
@pytest.mark.parametrize("user", ["", "a:", "ab:", "abc:"])
def test_base64_is_masked_at_every_offset(encode, user):
    assert len(mask(encode(f"{user}{SECRET}\n".encode()).decode(), [SECRET])) < 16


def test_each_line_of_a_secret_is_masked():
    assert mask("> first line\r\n> second\r\n{", ["{\n  first line\n  second\n}"]) == "> ***\r\n> ***\r\n{"


def test_overlapping_secrets_leave_nothing_and_blank_ones_hide_nothing():
    assert mask("x abcdef y", ["abcd", "cdef", "", " "]) == "x *** y"


def test_a_secret_is_found_in_a_flood():
    assert mask("1" * 9999 + "hunter22", ["hunter22"]) == "1" * 9999 + "***"


def test_only_a_possible_start_is_held_back():
    masker = Masker(["hunter22"])
    assert [masker.feed(chunk) for chunk in (b"50%", b" hunt", b"ing.")] == [b"50%", b" ", b"hunting."]


@given(st.lists(st.text("ab", min_size=1, max_size=5), max_size=3), st.lists(st.text("abc", max_size=6)))
def test_how_output_is_split_changes_nothing(secrets, chunks):
    masker = Masker(secrets)
    streamed = b"".join(masker.feed(chunk.encode()) for chunk in chunks) + masker.feed(b"", final=True)
    assert streamed.decode() == mask("".join(chunks), secrets)
    assert not any(secret in streamed.decode() for secret in secrets)
