"""Reads manifests from text, for the tables in these tests."""

import textwrap

from piply.manifest import reader
from piply.manifest.resource import Document


def document(spec, kind="Pipeline"):
    """A manifest whose `spec` starts on line 5."""
    body = textwrap.indent(textwrap.dedent(spec).strip("\n"), "  ")
    return f"apiVersion: piply/v1\nkind: {kind}\nmetadata: {{name: etl}}\nspec:\n{body}\n"


def read(content):
    content = textwrap.dedent(content).lstrip("\n").encode() if isinstance(content, str) else content
    return reader.read(Document("m.yaml", content))


def specs(content):
    resources, problems = read(content)
    assert problems == []
    return {resource.name: resource.spec for resource in resources}


def spec(text, kind="Pipeline"):
    return specs(document(text, kind))["etl"]


def problems(content):
    return sorted(str(problem) for problem in read(content)[1])
