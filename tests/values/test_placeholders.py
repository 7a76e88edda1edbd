"""What is found in a template before anything runs."""

from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from piply.errors import InputError
from piply.plan import conditions, placeholders
from piply.plan.values import Scope

KNOWN = ["tenant", "ds", "sprint"]


@pytest.mark.parametrize(
    ("template", "mode", "names"),
    [
        (
            "{a} '{b}' {outputs.x.y} {!c} {{d}} ${E} ${ds} ${secret:F}",
            "text",
            {"a", "b", "outputs.x.y", "ds"},
        ),
        ("{a} \"{b}\" '{c} {ds} {outputs.x}' # {e}", "shell", {"a", "b", "ds", "outputs.x"}),
        ("echo \"it's {a}\" $(awk '{print}')", "shell", {"a"}),
        ('curl -w "%{http_code} %{time_total}" | grep -P "\\p{Lu}%{term}%"', "shell", {"term"}),
        (r"^\p{L}+\P{Greek}\d{4}{a}", "text", {"a"}),
        ("SELECT '{a}' -- {b}", "sql", {"a"}),
        ('{"a": {"b":{größe}}}', "json", {"größe"}),
    ],
)
def test_names_in_use(template, mode, names):
    assert {name for name, needed in placeholders.uses(template, mode) if needed or name in KNOWN} == names


@pytest.mark.parametrize(
    ("template", "mode", "fix"),
    [
        ("load {{ ds }}", "shell", "Write {ds}, or {{! ds }}"),
        ("{{params.tenant}}", "text", "Write {tenant}"),
        ("load '{tennant}'", "shell", "Did you mean {tenant}?"),
        ("load '{TENANT}'", "shell", "Did you mean {tenant}?"),
        ("cat <<'EOF'\n{tenatn}\nEOF", "shell", "Did you mean {tenant}?"),
        ("load \\{ds}", "shell", "backslash"),
        ("echo $(( ${secret:N} ))", "shell", "command line"),
        ('{"a": "\\{ds}"}', "json", "backslash"),
    ],
)
def test_mistakes_come_with_the_fix(template, mode, fix):
    [message] = placeholders.mistakes(template, mode, KNOWN)
    assert fix in message


@pytest.mark.parametrize(
    "template",
    [
        "awk '{print}'",
        "docker ps --format '{{.ID}}'",
        "j2 '{{ other }} {{! ds }}'",
        "jq '{name}'",
        "echo $(( {n} ))",
    ],
)
def test_other_braces_are_no_mistake(template):
    assert placeholders.mistakes(template, "shell", KNOWN) == []


FRAGMENTS = [
    *"'\"\\`$(){}[];&|<>#\n\t -/?@:.,=",
    "{x}",
    "${x}",
    "{v}",
    "${!x}",
    "<<",
    "<<-",
    "EOF",
    "$(",
    "$((",
]
FRAGMENTS += [
    "${a:-",
    "case ",
    " in ",
    "esac",
    "[[ ",
    " -eq ",
    ">&",
    "$$",
    "--",
    "/*",
    "http://",
    "not ",
    "1",
]


@settings(max_examples=300)
@given(template=st.lists(st.sampled_from(FRAGMENTS), max_size=25).map("".join))
def test_any_text_gives_a_result_or_a_message(template):
    scope = Scope({"v": "'{x}"}, {"x": "a';canary"})
    for mode in ("shell", "sql", "json", "url"):
        placeholders.uses(template, mode)
        placeholders.mistakes(template, mode, ["x"])
    for render in (scope.url, scope.body, scope.text, lambda text: conditions.holds(text, scope)):
        with suppress(InputError):
            render(template)
    with suppress(InputError):
        assert "canary" not in scope.shell(template)[0]
    with suppress(InputError):
        assert not any("canary" in piece for pieces, _ in scope.sql(template) for piece in pieces)
