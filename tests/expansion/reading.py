"""Manifest text through the real reader and planner, for tables that would be slow as commands."""

from piply.manifest import reader
from piply.manifest.resource import Document
from piply.plan import checks, definition, graph
from tests.driver import manifest


def resources(*texts, files=None):
    found = []
    for file, text in (files or {"pipelines.yaml": "".join(texts)}).items():
        read, problems = reader.read(Document(file, text.encode()))
        assert problems == []
        found += read
    return found


def definitions(*texts, files=None):
    resolved = definition.resolve(resources(*texts, files=files))
    assert resolved.faults == []
    return resolved.definitions


def pipeline(**spec):
    return definitions(manifest("p", **spec))["p"]


def nodes(**spec):
    return graph.expand(pipeline(**spec))


def faults(*texts, names=None):
    """Each fault as `resource key.path: message`."""
    read = resources(*texts)
    resolved = definition.resolve(read)
    found = resolved.faults + checks.check(read, resolved, resolved.definitions if names is None else names)
    return [f"{fault.resource.name} {'.'.join(map(str, fault.path))}: {fault.message}" for fault in found]


def template(**spec):
    return manifest("t", "PipelineTemplate", **spec)


def deployment(name="d", **spec):
    return manifest(name, "PipelineDeployment", **{"template": "t", **spec})


def workspace(**spec):
    return manifest("w", "Workspace", **spec)
