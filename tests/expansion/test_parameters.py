import re

import pytest

from piply.errors import InputError
from piply.plan import parameters
from tests.driver import shell
from tests.expansion.reading import pipeline

DECLARED = {
    "day": {"type": "date"},
    "limit": {"type": "integer", "default": 10},
    "rate": {"type": "number", "default": 0.5},
    "dry": {"type": "boolean", "default": False},
    "format": {"choices": ["csv", "json"], "default": "csv"},
    "code": {"default": "7"},
}


@pytest.fixture(scope="module")
def export():
    return pipeline(params=DECLARED, tasks={"a": shell("echo {day}")})


def test_names_are_required_through_variables_and_not_where_something_gives_them():
    definition = pipeline(
        variables={"out": "/data/{tenant}", "unused": "{sensor_file}", "table": "{never}"},
        entities={"r": {"x": {"table": "t", "only": "1"}, "y": {"table": "u"}}},
        tasks={
            "a": shell("echo {out} {r} {table} {only} {ds} ${HOME} {!brace} | awk '{print}'"),
            "b": shell("true", run_if="{go} == 'yes'", env={"A": "{from_env}"}),
            "off": shell("echo {parked}", enabled=False),
        },
    )
    assert parameters.required(definition) == {"tenant", "only", "go", "from_env"}
    assert "sensor_file" in parameters.names_used(definition)


def test_a_quoted_parameter_counts_as_used():
    definition = pipeline(tasks={"a": shell("cat '{sensor_file}'")})
    assert "sensor_file" in parameters.names_used(definition)


def test_defaults_are_added_and_values_decoded_by_type(export):
    accepted = parameters.accept(export, {"day": "2026-05-26", "dry": "Yes", "tenant": "5"}, known=["rate"])
    assert parameters.decode(export, accepted) == {
        "day": "2026-05-26",
        "limit": 10,
        "dry": True,
        "format": "csv",
        "code": "7",
        "tenant": "5",
    }


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, "needs a value for 'day'. Pass --param day=DATE"),
        ({"day": "2026-02-30"}, "must be a date"),
        ({"limit": "1.5"}, "must be an integer"),
        ({"rate": "nan"}, "must be a number"),
        ({"dry": "maybe"}, "must be true or false"),
        ({"format": "jsn"}, "must be one of csv, json, not 'jsn'. Did you mean 'json'?"),
        ({"limt": "1"}, "no parameter 'limt'. Did you mean 'limit'?"),
        ({"ds": "2026-05-26"}, "built in"),
    ],
)
def test_a_refusal_says_what_to_pass(export, given, message):
    with pytest.raises(InputError, match=re.escape(message)):
        parameters.accept(export, given)


def test_undeclared_parameters_are_decoded_only_where_nothing_is_lost():
    decoded = {"5": 5, "1.5": 1.5, "true": True, '{"a": [1, 2]}': {"a": [1, 2]}}
    kept = ["1.10", "007", "1e3", "NaN", "-0", " 5", '"x"', "[1.10]", '{"a":1,"a":2}', "", "[" * 100_000]
    values = parameters.decode({}, {text: text for text in [*decoded, *kept]})
    assert values == decoded | {text: text for text in kept}
