import pytest
from hypothesis import given
from hypothesis import strategies as st

from piply.errors import InputError, NotFoundError
from piply.plan import graph, selection
from tests.driver import shell
from tests.expansion.reading import nodes

GRID = {"region": ["eu", "us"], "report": ["pay", "refund"]}


def edges(expanded):
    return {node.id: [expanded[need].id for need in node.needs] for node in expanded}


def task(*depends_on, **keys):
    return shell("true", *depends_on, **keys)


def test_dependencies_pair_on_the_names_that_both_tasks_share():
    found = edges(
        nodes(
            entities=GRID,
            tasks={
                "setup": task(entities=False),
                "get": task("setup"),
                "rollup": task("get", entities=["report"]),
                "send": task("rollup", entities={"to": ["x"]}),
                "other": task("rollup", entities={"report": ["tax"]}),
                "one": task("us.pay.get", entities=False),
                "end": task("rollup", entities=False),
            },
        )
    )
    assert list(found)[:5] == ["setup", "eu.pay.get", "eu.refund.get", "us.pay.get", "us.refund.get"]
    assert found["us.pay.get"] == ["setup"]
    assert found["pay.rollup"] == ["eu.pay.get", "us.pay.get"]
    assert found["us.refund.x.send"] == ["refund.rollup"]
    assert found["one"] == ["us.pay.get"]
    assert found["end"] == found["eu.tax.other"] == ["pay.rollup", "refund.rollup"]


def test_order_holds_through_tasks_without_instances():
    nothing = {"entities": {"file": []}}
    tasks = {"a": task(), "b": task("a", **nothing), "c": task("b", **nothing), "d": task("c")}
    assert edges(nodes(entities={"r": ["x", "y"]}, tasks=tasks)) == {
        "x.a": [],
        "y.a": [],
        "x.d": ["x.a"],
        "y.d": ["y.a"],
    }


def test_entries_give_data_and_add_priority():
    entries = {"ny": {"name": "New York", "table": "t1", "priority": 2}, "la": {"table": "t2"}}
    first, second = nodes(priority=10, entities={"city": entries}, tasks={"get***": task()})
    assert (first.id, first.priority, second.priority) == ("ny.get", 15, 13)
    assert first.entities == {"city": "New York"}
    assert first.data.items() >= {"city_value": "New York", "table": "t1", "entity_key": "ny"}.items()
    assert second.data["city"] == "la"


def test_ids_keep_letters_of_every_script_and_values_stay_as_typed():
    values = ["New York", "1.10", "東京", "हिन्दी", "../$(x)", "!!"]
    expanded = nodes(entities={"v": values}, tasks={"a": task()})
    assert [node.entity_key for node in expanded] == ["New-York", "1-10", "東京", "हिन्दी", "x", "item"]
    assert [node.data["v"] for node in expanded] == values


def test_priority_orders_ready_tasks_and_never_skips_a_dependency():
    expanded = nodes(tasks={"low": task(), "top*****": task("low"), "mid*": task(), "last": task()})
    assert [expanded[each].id for each in graph.start_order(expanded)] == ["mid", "low", "top", "last"]


def test_long_chains_and_wide_fans_expand():
    chain = {"t0": task()} | {f"t{n}": task(f"t{n - 1}") for n in range(1, 5000)}
    expanded = graph.expand({"tasks": dict(reversed(chain.items()))})
    assert graph.start_order(expanded) == list(range(4999, -1, -1))
    assert len(selection.with_upstream(expanded, "t4999")) == 5000

    fan = {"a": task(), "b": task("a"), "end": task("b", entities=False)}
    expanded = graph.expand({"entities": {"n": list(map(str, range(25_000)))}, "tasks": fan})
    assert (expanded[-2].needs, len(expanded[-1].needs)) == ((24_999,), 25_000)


SHAPES = st.dictionaries(st.sampled_from("xyz"), st.lists(st.sampled_from("123"), min_size=1, unique=True))


@given(SHAPES, SHAPES)
def test_pairing_agrees_with_comparing_every_two_instances(upper, lower):
    expanded = graph.expand({"tasks": {"a": task(entities=upper), "b": task("a", entities=lower)}})
    firsts = [node for node in expanded if node.template_id == "a"]
    for node in expanded[len(firsts) :]:
        shared = upper.keys() & lower.keys()
        paired = [each for each in firsts if all(each.entities[n] == node.entities[n] for n in shared)]
        assert node.needs == tuple(each.position for each in paired or firsts)


@pytest.fixture(scope="module")
def flow():
    return nodes(
        entities={"r": ["x", "y"]},
        tasks={
            "get": task(),
            "load": task("get", tags=["db"]),
            "load-log": task(entities=False),
            "end": task("load", entities=False),
        },
    )


@pytest.mark.parametrize(
    ("select", "exclude", "expected"),
    [
        ("load", "", "x.load y.load"),
        ("*x.load", "", "x.get x.load"),
        ("load*", "", "x.load y.load end"),
        ("*y.load*", "", "y.get y.load end"),
        ("load-*", "", "load-log"),
        ("x.* end", "", "x.get x.load end"),
        ("tag:db", "y.*", "x.load"),
        ("", "*load", "load-log end"),
    ],
)
def test_selectors(flow, select, exclude, expected):
    chosen = selection.select(flow, select.split(), exclude.split())
    assert [flow[position].id for position in sorted(chosen)] == expected.split()


@pytest.mark.parametrize(
    ("select", "exclude", "message"),
    [
        (["*laod"], [], "matches no task. Did you mean 'load'"),
        (["tag:dbs"], [], "Did you mean 'db'"),
        ([], ["nope*"], "matches no task"),
        (["end"], ["*"], "nothing is left"),
    ],
)
def test_a_selection_of_nothing_is_an_error(flow, select, exclude, message):
    with pytest.raises(InputError, match=message):
        selection.select(flow, select, exclude)


@given(selector=st.text("*?[]!-.:\\^tagload", max_size=8))
def test_any_selector_gives_tasks_or_a_message(flow, selector):
    try:
        outcome = selection.select(flow, [selector])
    except InputError as error:
        outcome = "matches no task" in str(error)
    assert outcome


def test_an_unknown_task_is_named(flow):
    with pytest.raises(NotFoundError, match="Did you mean 'end'"):
        selection.with_downstream(flow, "ends")
