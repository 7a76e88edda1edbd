"""Ploomber, with its telemetry and version check off."""

import re

from tests.benchmarks import processes, work
from tests.benchmarks.environments import Environment


class Ploomber:
    label = "Ploomber"
    environment = Environment("ploomber-0.23.3", "ploomber==0.23.3")

    def write_products(self, folder, products):
        tasks = [
            {"source": "steps.make", "name": f"t{number}", "product": product}
            for number, product in enumerate(products)
        ]
        # A process for each task only makes the first build slow, and that one isn't timed.
        executor = {"dotted_path": "ploomber.executors.Serial", "build_in_subprocess": False}
        work.write_yaml(folder / "pipeline.yaml", {"executor": executor, "tasks": tasks})

    def build(self, folder):
        env = {
            "PLOOMBER_STATS_ENABLED": "false",
            "PLOOMBER_VERSION_CHECK_DISABLED": "true",
            "PLOOMBER_HOME_DIR": str(folder / "home"),
        }
        done = processes.run([self.environment.program("ploomber"), "build"], folder, env)
        return done.seconds, len(re.findall(r"^t\d+ +False ", done.text, re.MULTILINE))  # its "Ran?" column


PLOOMBER = Ploomber()
