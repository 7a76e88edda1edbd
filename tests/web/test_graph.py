"""`piply graph`, and the drawing that the pages share with it."""

import re
from itertools import combinations
from xml.etree import ElementTree

from hypothesis import given, settings
from hypothesis import strategies as st

from piply.plan.drawing import layout
from tests.driver import manifest, shell

TASKS = {
    "extract**": shell("true"),
    "load": shell("true", "extract", tags=["slow"]),
    "report": shell("true", "load", entities=False),
}


def edges(mermaid):
    names = dict(re.findall(r'(t\d+)\[+"(.*?)<br>', mermaid))
    return {f"{names[tail]} {names[head]}" for tail, head in re.findall(r"(t\d+) --> (t\d+)", mermaid)}


def test_tasks_are_chosen_and_folded(piply, serve):
    piply.apply(manifest("a", entities={"zone": ["eu", "us"]}, tasks=TASKS))

    def drawn(*options):
        return piply("graph", "a", *options).stdout

    pairs = {"eu.extract eu.load", "us.extract us.load"}
    assert edges(drawn()) == {*pairs, "eu.load report", "us.load report"}
    assert edges(drawn("--select", "*load")) == pairs
    assert edges(drawn("--select", "eu.extract*", "--exclude", "report")) == {"eu.extract eu.load"}
    assert "load" not in drawn("--exclude", "tag:slow")
    assert edges(folded := drawn("--fold")) == {"extract load", "load report"}
    assert "2 by zone, priority 2" in folded
    assert edges(drawn("--exclude", "report", "--server", serve().base_url)) == pairs
    assert "Did you mean 'load'" in piply("graph", "a", "--select", "lod", exit=1).stderr


def test_a_name_is_only_ever_a_label(piply):
    piply.apply(manifest("a", tasks={"end": shell("true"), "digraph--größe": shell("true", "end")}))

    svg, dot, mermaid = (piply("graph", "a", "-o", each).stdout for each in ("svg", "dot", "mermaid"))

    assert {"end", "digraph--größe"} <= set(ElementTree.fromstring(svg).itertext())
    assert r't1 [label="digraph--größe\ncli"];' in dot
    assert "t0 -> t1;" in dot
    assert edges(mermaid) == {"end digraph--größe"}


@settings(max_examples=200)
@given(st.sets(st.tuples(st.integers(0, 14), st.integers(0, 14)), max_size=30))
def test_boxes_never_overlap_and_arrows_point_right(pairs):
    links = sorted((tail, head) for tail, head in pairs if tail < head)

    found = layout.arrange([100] * 15, links)

    for (left, middle, _), (other_left, other_middle, _) in combinations(found.places, 2):
        assert abs(left - other_left) >= 100 or abs(middle - other_middle) >= 48
    for (tail, head), route in zip(links, found.routes, strict=True):
        assert found.places[tail][0] < found.places[head][0]
        assert route[-1] == found.places[head][:2]
