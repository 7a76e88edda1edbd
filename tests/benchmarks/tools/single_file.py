"""What piply and mr-piply have in common: the piply.yaml, the commands and the routes."""

from tests.benchmarks import processes, work


class SingleFileTool:
    list_path = "/api/pipelines"

    def __init__(self, label, environment):
        self.label, self.environment = label, environment

    def write(self, folder, pipelines, **workspace):
        work.write_yaml(folder / "piply.yaml", {"version": "1", **workspace, "pipelines": pipelines})

    def argv(self, *arguments):
        return [self.environment.program("piply"), *arguments, "--config", "piply.yaml"]

    def command(self, folder, *arguments):
        return processes.run(self.argv(*arguments), folder)

    def trigger(self, client, name):
        client.post(f"/api/pipelines/{name}/run", json={}).raise_for_status()
