"""Which value a name has, and the limits."""

import json
import tracemalloc

import pytest

from piply.errors import InputError
from piply.plan.values import Scope
from piply.supervisor.protocol import Output

OUTPUTS = {
    "extract": Output(json.dumps({"rows": 3, "files": ["é", "b"], "note": "{out}"})),
    "payment": Output('"not this"'),
    "payment.load": Output(json.dumps('{"ok": true}')),
    "flood": Output('"abc"', cut=True),
    "frame": Output(pickle=b"."),
}
AUTHORED = {"out": "/data/{tenant}", "tenant": "default", "HOME": "${HOME}/x", "login": "me:${secret:KEY}"}


def scope(**authored):
    data = {"tenant": "${HOME}{out}", "files": ["a b", "c"]}
    return Scope(AUTHORED | authored, data, OUTPUTS, {"HOME": "/{out}", "LANG": "C"}.get, "secret-{}".format)


@pytest.mark.parametrize(
    ("template", "text"),
    [
        ("{out}", "/data/${HOME}{out}"),
        ("${out} ${LANG} $LANG", "/data/${HOME}{out} C $LANG"),
        ("{HOME}", "/{out}/x"),
        ("{login} ${secret.KEY}", "me:secret-KEY secret-KEY"),
        ("{!out} ${!LANG} {{! out }}", "{out} ${LANG} {{ out }}"),
        (
            '{} {{ other }} {{other}} {"a": {"b": 1}} a{2,3}',
            '{} {{ other }} {{other}} {"a": {"b": 1}} a{2,3}',
        ),
        ("{files}", "a b c"),
        ("{outputs.extract.rows} {outputs.extract.files} {outputs.extract.files.1}", '3 ["é", "b"] b'),
        ("{outputs.extract.note}", "{out}"),
        ("{outputs.payment.load} {outputs.payment.load.ok}", '{"ok": true} true'),
    ],
)
def test_text(template, text):
    assert scope().text(template) == text


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{tennant}", "Did you mean 'tenant'.*--param tennant=VALUE"),
        ("${MISSING}", "Set MISSING in"),
        ("{outputs.extrat}", "Did you mean 'extract'"),
        ("{outputs.extract.row}", "no 'row'. Did you mean 'rows'"),
        ("{outputs.extract.files.2}", "no '2'"),
        ("{outputs.payment.key}", "not JSON"),
        ("{outputs.flood}", "was cut"),
        ("{outputs.frame}", "not JSON"),
        ("{a}", "a -> b -> a"),
        ("a\0b", "NUL"),
    ],
)
def test_errors_name_the_cause(template, message):
    with pytest.raises(InputError, match=message):
        scope(a="{b}", b="${a}").text(template)


def test_a_list_alone_stays_a_list():
    assert scope().words("{files}") == ["a b", "c"]
    assert scope().words("--in={files}") == ["--in=a b c"]
    assert scope().tree({"a": ["{files}", 1, None, "{outputs.extract.rows}"]}) == {
        "a": [["a b", "c"], 1, None, "3"]
    }


def test_the_context_gets_the_environment_but_no_secret_and_never_fails():
    values = scope(broken="${MISSING}", loop="{loop}", through="{login}")
    assert values.variables() == {
        "out": "/data/${HOME}{out}",
        "HOME": "/{out}/x",
        "tenant": "${HOME}{out}",
        "files": "a b c",
    }
    assert values.withheld.keys() == {"login", "through", "broken", "loop"}
    assert "holds a secret" in values.withheld["through"]


@pytest.mark.parametrize("seed", ["x", "{tenant}"])
def test_variables_that_multiply_are_refused(seed):
    multiplied = {f"v{n}": f"{{v{n - 1}}}" * 10 for n in range(1, 40)}
    with pytest.raises(InputError, match="limit of 1 MB"):
        scope(v0=seed, **multiplied).text("{v39}")


def test_empty_variables_that_multiply_cost_nothing():
    assert scope(v0="", **{f"v{n}": f"{{v{n - 1}}}" * 10 for n in range(1, 40)}).text("<{v39}>") == "<>"


def test_many_large_variables_take_bounded_memory():
    values = scope(big="x" * 1_000_000, **{f"v{n}": "{big}!" for n in range(2000)})
    tracemalloc.start()
    try:
        values.variables()
        assert tracemalloc.get_traced_memory()[1] < 100_000_000
    finally:
        tracemalloc.stop()
    assert "32 MB" in values.withheld["v1999"]


def test_repeated_data_counts_towards_the_limit():
    with pytest.raises(InputError, match="limit of 1 MB"):
        Scope({}, {"x": "é" * 200_000}).text("{x}{x}{x}")


def test_a_long_chain_of_variables_is_refused():
    with pytest.raises(InputError, match="limit of 64"):
        scope(v0="x", **{f"v{n}": f"{{v{n - 1}}}" for n in range(1, 5000)}).text("{v4999}")
