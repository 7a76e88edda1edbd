"""Small manifests, and what the tests ask of a project."""

from piply.store import pipelines
from tests.driver import git, manifest, shell


def pipeline(name, command="true", **spec):
    return manifest(name, tasks={"work": shell(command)}, **spec)


def template(name, command="true", **spec):
    return pipeline(name, command, kind="PipelineTemplate", **spec)


def deployment(name, template, **spec):
    return manifest(name, "PipelineDeployment", template=template, **spec)


def actions(result):
    """What `apply` printed, by resource."""
    return dict(line.split(" ", 1) for line in result.stdout.splitlines())


def changes(result):
    return {resource: action for resource, action in actions(result).items() if action != "unchanged"}


def recorded(piply):
    project = piply.project()
    return pipelines.names(project.db)


def commit(folder, subject):
    git(folder, "init", "--quiet")
    git(folder, "add", "--all")
    git(folder, "commit", "--quiet", "--message", subject)
    return git(folder, "rev-parse", "HEAD")
