"""Small manifests that would grow without bound, and the parsers of small languages on any text."""

import resource
import subprocess
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from piply.errors import InputError
from piply.manifest.units import format_duration, parse_duration
from piply.plan import labels, selection
from piply.plan.values import Scope
from tests.driver import COMMAND, shell
from tests.expansion.reading import nodes

TASKS = "tasks: {a: {type: cli, command: echo}}"
LONG = "x" * 900_000
DEPLOYMENTS = ", ".join(f"d{n}: {{template: t}}" for n in range(2000))
TAGS = "'{a}b'," * 1500
WORKSPACE = f"variables: {{a: {LONG}}}\n"
TEMPLATE = f"pipeline_templates: {{t: {{title: {LONG}, {TASKS}}}}}\n"
MULTIPLYING = {
    "limit of 1 MB": f"{WORKSPACE}pipelines: {{p: {{variables: {{a: '{'{a}' * 9999}'}}, {TASKS}}}}}",
    "limit of 1 GB": f"{TEMPLATE}pipeline_deployments: {{{DEPLOYMENTS}}}",
    "too many mistakes": "x-a:\n" + " a: 1\n" * 4_000_000,
    "are valid": f"{WORKSPACE}pipelines: {{p: {{tags: [{TAGS}], {TASKS}}}}}",
}


@pytest.mark.parametrize("outcome", MULTIPLYING)
def test_within_a_memory_cap(piply, outcome):
    piply.write("piply.yaml", "").write_text(MULTIPLYING[outcome])
    done = subprocess.run(
        [COMMAND, "validate"],
        cwd=piply.root,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30)),
    )
    assert outcome in done.stdout + done.stderr
    assert "Traceback" not in done.stderr


def test_the_values_of_one_task_are_limited_together():
    with pytest.raises(InputError, match="limit of 128 MB"):
        Scope({"a": LONG}, {}).tree(["{a}b"] * 5000)


def soup(*fragments):
    return st.lists(st.sampled_from(fragments) | st.characters(), max_size=12).map("".join)


@settings(max_examples=300)
@given(soup(*"019.-e ", "ms", "s", "m", "H", "d", "w", "٣", "9" * 15))
def test_a_duration_is_refused_or_reads_back(text):
    try:
        seconds = parse_duration(text)
    except ValueError as error:
        assert "duration" in str(error) or "limit" in str(error)  # noqa: PT017
    else:
        assert parse_duration(format_duration(seconds)) == pytest.approx(seconds, abs=0.001)


@settings(max_examples=300)
@given(soup(*"ab=!,() ", " in ", " notin ", "==", "!="), st.dictionaries(*[st.sampled_from("ab")] * 2))
def test_label_selectors_are_refused_or_narrow_each_other(selector, found):
    with suppress(InputError):
        alone = labels.matcher(selector)(found)
        assert labels.matcher(f"a,{selector}")(found) == (alone and "a" in found)


GRAPH = nodes(entities={"e": ["x", "y"]}, tasks={"a": shell("true", tags=["t"]), "b": shell("true", "a")})


@settings(max_examples=300)
@given(soup(*"abx.*?[]!-^\\", "tag:", "t"))
def test_a_task_selector_is_refused_or_excludes_what_it_selects(selector):
    with suppress(InputError):
        chosen = selection.select(GRAPH, [selector])
        assert chosen
        assert selection.select(GRAPH, [], [selector]) == set(range(len(GRAPH))) - chosen
