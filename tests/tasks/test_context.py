import json

from tests.driver import shell

CODE = """
def unusual(name):
    return {name}

def gather(context):
    sets = context["mapped"]["each"].values()
    return [list(map(list, sets)), context["place"], context["variables"]["place"]]

def ask(key, context):
    return context[key]
"""


def test_outputs_and_variables_share_the_context(piply, run_tasks):
    piply.write("steps.py", CODE)
    once = {"entities": False}
    run = run_tasks(
        {
            "each": {"call": "steps:unusual", "args": ["{shop}"]},
            "place": shell("echo an output", **once),
            "gather": {"call": "steps:gather", "depends_on": ["each", "place"], **once},
            "process": shell('printf %s "$PIPLY_CONTEXT_JSON"', "each", "place", **once),
            "huge": shell("yes | head -c 2000000", **once),
            "asks_cut": {"call": "steps:ask", "args": ["huge"], "depends_on": "huge", **once},
            "asks_secret": {"call": "steps:ask", "args": ["login"], **once},
        },
        entities={"shop": ["north", "south"]},
        variables={"place": "a variable", "login": "me:${secret:KEY}"},
    )
    assert run.output("gather") == [[["north"], ["south"]], "an output", "a variable"]
    pairs = json.loads(run.output("process"), object_pairs_hook=list)
    seen = dict(pairs)
    assert len(seen) == len(pairs)
    assert (seen["place"], seen["run_id"], seen["project_root"]) == ("an output", run.id, str(piply.root))
    assert not {"north.each", "login"} & seen.keys()
    assert "was cut" in run.run["tasks"]["asks_cut"]["reason"]
    assert "holds a secret" in run.run["tasks"]["asks_secret"]["reason"]


def test_a_value_keeps_its_class_through_a_script_of_the_same_name(piply, run_tasks):
    piply.write(
        "one/main.py",
        """
        class Row: pass
        def make(): return Row()
        def check(context): return isinstance(context["forward"], Row)
        """,
    )
    piply.write("two/main.py", "def forward(context): return context['make']")
    run = run_tasks(
        {
            "make": {"path": "one/main.py", "function": "make"},
            "forward": {"path": "two/main.py", "function": "forward", "depends_on": "make"},
            "check": {"path": "one/main.py", "function": "check", "depends_on": "forward"},
        }
    )
    assert run.output("check") is True
