"""`run_if` expressions."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from piply.errors import InputError
from piply.plan import conditions
from piply.plan.values import Scope
from piply.supervisor.protocol import Output

SCOPE = Scope(
    {"full": "false", "limit": "10", "label": "{report}-{ds}"},
    {"report": "payment", "ds": "2026-05-26", "code": "007", "id": "9007199254740993", "files": ["a", "b"]},
    {"extract": Output('{"rows": 3, "ok": true}'), "check": Output('"no"')},
    {"PIPLY_ENV": "dev"}.get,
)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("{report} != 'refund'", True),
        ("'{report}' == \"payment\"", True),
        ("report in ['payment', 'refund'] and not {full}", True),
        ("{full}", False),
        ("{full} or {check}", False),
        ("{full} == false", True),
        ("false", False),
        ("True", True),
        ("{limit} > 9 and {limit} == 10 and {limit} in (5, 10) and {limit} > -1", True),
        ("{code} == '7'", False),
        ("{id} == 9007199254740992", False),
        ("{ds} >= '2026-01-01'", True),
        ("0 < {outputs.extract.rows} <= 3", True),
        ("{extract.ok}\n  and {params.report} == 'payment'", True),
        ("{params.force} == null", True),
        ("env == 'dev' and ${PIPLY_ENV} == 'dev'", True),
        ("{label} == 'payment-2026-05-26'", True),
        ("'pay' in {report} and 'c' not in {files}", True),
        ("{missing} if {full} else true", True),
    ],
)
def test_conditions(expression, expected):
    assert conditions.mistakes(expression) == []
    assert conditions.holds(expression, SCOPE) is expected


@given(value=st.text() | st.just("' or true or '"))
def test_data_is_never_part_of_the_expression(value):
    scope = Scope({}, {"x": value, "y": value + "!"})
    assert conditions.holds("{x} == '{x}' and '{x}!' == {y} and {x} != {y}", scope)


@pytest.mark.parametrize(
    "expression",
    [
        "",
        "{a} = 1",
        "{a} && {b}",
        "open('x')",
        "a.b",
        "9 ** 9",
        "{{ ds }} == 1",
        "a; b",
        "not " * 99 + "a",
        "(" * 999,
    ],
)
def test_what_is_no_condition_is_a_mistake(expression):
    [message] = conditions.mistakes(expression)
    assert message.startswith("run_if")


@pytest.mark.parametrize(
    ("expression", "message"), [("{reprot} == 1", "Did you mean 'report'"), ("{report} > 3", "two numbers")]
)
def test_a_condition_that_cannot_be_decided_fails(expression, message):
    with pytest.raises(InputError, match=message):
        conditions.holds(expression, SCOPE)


def test_names_in_use():
    expression = "{a} == '{b}' and c and true and {params.d} and {check} and {extract.rows} and ${E}"
    assert conditions.uses(expression, ["check"]) == {"a", "b", "c", "outputs.check", "outputs.extract.rows"}
