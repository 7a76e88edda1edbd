"""slimflow, which runs functions on threads and keeps no state."""

from tests.benchmarks.environments import Environment

_THREADS = """
from slimflow import Runner, Task, Workflow

def build(functions):
    return Workflow("work", [Task(name=f"t{number}", func=each) for number, each in enumerate(functions)])

def run(workflow, threads):
    return Runner(threads=threads).run(workflow)
"""


class Slimflow:
    label = "slimflow"
    environment = Environment("slimflow-0.1.0", "slimflow==0.1.0")
    threads_script = _THREADS


SLIMFLOW = Slimflow()
