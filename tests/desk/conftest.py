import pytest

from piply.operations import plans


def function(name, *depends_on, path="steps.py", **keys):
    return {"path": path, "function": name, "depends_on": list(depends_on), **keys}


@pytest.fixture
def ran(piply):
    """Run the pipeline `p`, and give the tasks that did their work."""

    def run(*arguments, **options):
        tasks = piply.run("p", *arguments, **options)["tasks"]
        return {name for name, task in tasks.items() if task["status"] == "success"}

    return run


@pytest.fixture
def stale(piply):
    """Why each task of `p` would run. It plans in this process, which is quicker than a command."""

    def plan(**arguments):
        project = piply.project()
        tasks = plans.plan(project, "p", **arguments)["tasks"]
        project.close()
        return {task["id"]: "; ".join(task["reasons"]) for task in tasks if task["action"] == "run"}

    return plan
