"""Small manifests, and what the tests ask of a project."""

import subprocess

from piply.store import pipelines
from tests.driver import manifest, program, shell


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


def git(folder, *arguments):
    identity = ("-c", "user.name=Ada", "-c", "user.email=ada@example.com", "-c", "commit.gpgSign=false")
    command = [program("git"), "-C", folder, *identity, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def commit(folder, subject):
    git(folder, "init", "--quiet")
    git(folder, "add", "--all")
    git(folder, "commit", "--quiet", "--message", subject)
    return git(folder, "rev-parse", "HEAD")
