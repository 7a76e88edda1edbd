"""URLs and JSON bodies, read back by the standard library's parsers."""

import json
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from piply.errors import InputError
from piply.plan.values import Scope

TEXT = st.lists(st.sampled_from([*'/?#&=@:%+ ."\\\n\0{}[],', "{x}"]) | st.text()).map("".join)
SETTINGS = {"API": "https://api.example/v1", "HOST": "https://api.example", "PREFIX": "/v2", "AT": "db:1"}


def scope(value):
    return Scope(
        {"base": "${API}"}, {"x": value}, {}, SETTINGS.get, lambda name: "https://hook.example/a?b=c"
    )


@given(value=TEXT)
def test_data_never_changes_the_structure_of_a_url(value):
    url = urlsplit(scope(value).url("https://me:{x}@api.example/a{x}/b?q={x}&r=1#{x}"))
    assert (url.hostname, unquote(url.password), unquote(url.fragment)) == ("api.example", value, value)
    assert [unquote(part) for part in url.path.split("/")] == ["", f"a{value}", "b"]
    assert parse_qsl(url.query, keep_blank_values=True) == [("q", value), ("r", "1")]


@pytest.mark.parametrize(
    ("template", "value", "url"),
    [
        ("${API}/{x}", "a/b", "https://api.example/v1/a%2Fb"),
        ("{base}/{x}", "../b", "https://api.example/v1/..%2Fb"),
        ("${HOST}${PREFIX}/{x}", "a", "https://api.example/v2/a"),
        ("${secret:HOOK}&d={x}", "&", "https://hook.example/a?b=c&d=%26"),
        ("{x}", "http://a.example/b?c=d", "http://a.example/b?c=d"),
        ("https://{x}.example/", "acme", "https://acme.example/"),
        ("https://api.{x}/", "eu.example", "https://api.eu.example/"),
        ("http://{x}/a", "localhost:8000", "http://localhost:8000/a"),
        ("http://localhost:{x}", "8000", "http://localhost:8000"),
        ("postgresql://me:{x}@${AT}/d", "p@ss", "postgresql://me:p%40ss@db:1/d"),
        ("sqlite:///{x}/a.db", "/my project", "sqlite:////my project/a.db"),
    ],
)
def test_urls(template, value, url):
    assert scope(value).url(template) == url


@pytest.mark.parametrize(
    ("template", "value"),
    [
        ("${API}/{x}/a", ".."),
        ("${API}/.{x}/a", "."),
        ("${API}/users/{x}", ""),
        ("${HOST}{x}", ".other.example"),
        ("https://api.example{x}", "s"),
        ("https://{x}.example/", "other.example/"),
        ("https://{x}/", "me@other.example"),
        ("http://localhost:{x}/", "1@other.example"),
        ("sqlite:///data/{x}.db", "../other"),
    ],
)
def test_a_value_that_would_lead_elsewhere_is_refused(template, value):
    with pytest.raises(InputError, match=r"\{x\}"):
        scope(value).url(template)


@given(value=TEXT)
def test_data_arrives_in_a_json_body(value):
    body = json.loads(scope(value).body('{"a": "\\"{x}\\\\", "{x}!": [1], "c": {"d":{x}}}'))
    bare = body["c"].pop("d")
    assert body == {"a": f'"{value}\\', f"{value}!": [1], "c": {}}
    assert bare == value or bare == json.loads(value)


@pytest.mark.parametrize(
    ("value", "parsed"),
    [
        ("5", 5),
        ("true", True),
        ('{"a": 1}', {"a": 1}),
        ("007", "007"),
        ("NaN", "NaN"),
        ("1, 2", "1, 2"),
        (["a"], ["a"]),
    ],
)
def test_a_bare_placeholder_is_one_json_value(value, parsed):
    assert json.loads(scope(value).body("[{x}]")) == [parsed]


def test_a_body_that_is_not_json_is_text():
    assert scope('"a"').body("[{x}] said {x}") == '["a"] said "a"'


def test_a_placeholder_cannot_finish_a_json_escape():
    with pytest.raises(InputError, match="backslash"):
        scope('"').body('{"a": "\\{x}"}')
