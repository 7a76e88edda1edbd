import re

from tests.driver import REPOSITORY


def test_the_examples_in_the_docs_work_as_written(piply, python):
    page = (REPOSITORY / "docs/python.md").read_text()
    program = []
    for file, text in re.findall(r"(?:In `(.*?)`:\n\n)?```python\n([\s\S]*?)```", page):
        if file:
            piply.write(file, text)
        else:
            program.append(text)

    python("\n".join(program))

    assert len(program) > 5
    assert [run["status"] for run in piply.json("runs")] == ["success"] * 3
    assert "<svg" in piply.read("etl.svg")
