import json

import nbformat
from nbformat.v4 import new_code_cell, new_notebook

from tests.driver import eventually, is_alive, manifest


def write_notebook(piply, name, *cells):
    defaults = new_code_cell("who = 'nobody'\ncount = 0\nkey = ''", metadata={"tags": ["parameters"]})
    kernel = {"name": "only-on-my-laptop", "display_name": "mine", "language": "python"}
    notebook = new_notebook(cells=[defaults, *map(new_code_cell, cells)], metadata={"kernelspec": kernel})
    piply.write(name, nbformat.writes(notebook))


def test_the_executed_notebook_and_its_page_are_kept_even_after_a_failure(piply, run_tasks):
    text = 'a "b" \\n {x} $y\n%%sh\n\u2028é\U0001f600\t'
    piply.write("secrets.json", json.dumps({"KEY": 'cänary "bird'}))
    piply.write("books/junk.ipynb", "not JSON")
    write_notebook(
        piply,
        "books/report.ipynb",
        "import json; json.dump([who, count], open('seen.json', 'w')); print('rows:', count * 2)",
        "print(key[:4], end='', flush=True); print(key[4:]); key",
        "raise ValueError(f'no access with {key}')",
    )
    parameters = {"who": "{who}", "count": 21, "key": "${secret:KEY}"}
    run = run_tasks(
        {
            "report": {"type": "notebook", "path": "books/report.ipynb", "parameters": parameters},
            "junk": {"type": "notebook", "path": "books/junk.ipynb"},
            "kernel": {"type": "notebook", "path": "books/report.ipynb", "kernel": "absent"},
        },
        f"--param=who={text}",
        workspace={"secrets": {"backend": "file", "path": "secrets.json"}},
    )
    assert json.loads(piply.read("books/seen.json")) == [text, 21]
    assert "raised ValueError: no access with ***" in run.run["tasks"]["report"]["reason"]
    assert run.log("report").count("rows: 42") == 1
    assert "is not a Jupyter notebook" in run.failure("junk")
    assert "no Jupyter kernel is named 'absent'" in run.failure("kernel")
    for name in ("report.ipynb", "report.html"):
        kept = (piply.state / "runs" / run.id / "artifacts/report" / name).read_text()
        assert "rows: 42" in kept
        assert "bird" not in kept


def test_a_notebook_that_succeeds_names_its_copies_and_one_that_is_cancelled_leaves_no_kernel(piply):
    write_notebook(piply, "quick.ipynb", "print('done')")
    write_notebook(
        piply, "slow.ipynb", "import os, time; print(os.getpid(), file=open('pid', 'w')); time.sleep(600)"
    )
    tasks = {
        "quick": {"type": "notebook", "path": "quick.ipynb"},
        "slow": {"type": "notebook", "path": "slow.ipynb", "depends_on": "quick", "kill_grace_period": 60},
    }
    piply.apply(manifest("flow", tasks=tasks))
    waiting = piply.spawn("run", "flow")
    kernel = int(eventually(lambda: piply.read("pid")))
    run = piply.json("runs")[0]
    piply("cancel", run["id"])
    waiting.communicate()
    assert not is_alive(kernel)
    assert piply("logs", run["id"], "--task", "quick").stdout.strip().endswith("done")
    assert piply.output(run, "quick")["html"].endswith("artifacts/quick/quick.html")
    kept = piply("artifacts", run["id"], "-o", "name").stdout.split()
    kept.remove("run_results.json")
    assert kept == ["quick/quick.html", "quick/quick.ipynb", "slow/slow.html", "slow/slow.ipynb"]
