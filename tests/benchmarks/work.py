"""The work that tools are given, as the `pipelines` of a piply.yaml. Other tools translate it."""

from typing import NamedTuple

import yaml

NAME = "work"
"""The pipeline's name, where there is only one."""
PARALLEL = 4


class Ran(NamedTuple):
    """A finished run, as its tool recorded it."""

    times: dict[str, float]
    """`command` is the whole command. `run` is from the run's start to its end."""
    statuses: dict[str, int]


def shell(command="/bin/true"):
    return {"type": "cli", "command": command}


def pipeline(tasks, **keys):
    by_id = {f"t{number}": task for number, task in enumerate(tasks)}
    return {"max_parallel_tasks": PARALLEL, "tasks": by_id, **keys}


def fan(count, task=None, **keys):
    return pipeline([task or shell()] * count, **keys)


def chain(count):
    return pipeline([shell(), *(shell() | {"depends_on": [f"t{number}"]} for number in range(count - 1))])


def many(count):
    """Pipelines of ten tasks. No two commands are alike, which would flatter a cache."""
    pipelines = {f"p{number}": chain(10) for number in range(count)}
    for name, each in pipelines.items():
        for task_id, task in each["tasks"].items():
            task["command"] = f"echo {name} {task_id}"
    return pipelines


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data):
        return True


def write_yaml(path, document):
    path.parent.mkdir(exist_ok=True)
    path.write_text(yaml.dump(document, Dumper=_Dumper, sort_keys=False))
