"""The editor schemas, `explain` and the reference page stay in step with the reader."""

import json

import pytest
import yaml
from jsonschema import Draft7Validator

from piply.errors import NotFoundError
from piply.manifest import schemas
from piply.manifest.explain import explain
from tests.driver import REPOSITORY
from tests.manifests.reading import document, problems

VALUES = ["5", "-1", "1.5", "true", "5m", "skip", "a b", "m:f", "null", "[a]", "[[a]]", "{a: b}", "{url: u}"]
# What only the reader can tell: a rule across keys, or one that YAML's types hide from a schema.
READER_ONLY = {
    "schedule",
    "entities",
    "args",
    "secrets",
    "pool",
    "group",
    "queue",
    "depends_on",
    "task_id",
    "notify",
}


def validator(name):
    return Draft7Validator(json.loads((REPOSITORY / "schemas" / f"{name}.schema.json").read_text()))


def names(path):
    return [field["name"] for field in explain(path)["fields"]]


def every_field(path):
    for field in explain(path)["fields"]:
        yield field
        yield from every_field(f"{path}.{field['name']}")


def test_the_committed_schemas_are_current():
    for name, text in schemas.generate().items():
        Draft7Validator.check_schema(json.loads(text))
        assert (REPOSITORY / "schemas" / name).read_text() == text, "run: python -m piply.manifest.schemas"


@pytest.mark.parametrize(
    ("kind", "place", "path"),
    [
        ("Workspace", "%s: %s", "workspace.spec"),
        ("Pipeline", "%s: %s", "pipeline.spec"),
        ("Pipeline", "tasks: {a: {%s: %s}}", "pipeline.tasks"),
        ("Pipeline", "sensors: {a: {type: API_sensor, %s: %s}}", "pipeline.sensors"),
        ("PipelineDeployment", "template: t\ntasks: {a: {%s: %s}}", "deployment.tasks"),
    ],
)
def test_the_schema_agrees_with_the_reader(kind, place, path):
    schema, disagreements = validator("manifest"), []
    for key in {*names(path), "misspelt", "x-free"} - {"type"}:
        for value in VALUES:
            text = document(place % (key, value), kind)
            by_reader, by_schema = not problems(text), schema.is_valid(yaml.load(text, yaml.CSafeLoader))
            if by_reader != by_schema and (by_reader or key not in READER_ONLY):
                disagreements.append((key, value, by_reader))
    assert disagreements == []


def test_the_examples_fit_the_schema():
    schema = validator("manifest")
    files = (REPOSITORY / "manifests").rglob("*.yaml")
    examples = [each for file in files for each in yaml.safe_load_all(file.read_bytes())]
    assert examples
    assert [error.message for example in examples for error in schema.iter_errors(example)] == []


def test_the_single_file_schema():
    schema = validator("single-file")
    assert schema.is_valid(
        {"version": 1, "include": "a", "pipelines": {"p": {"tasks": {"a": {"path": "a.py"}}}}}
    )
    assert not schema.is_valid({"version": 1, "pipelines": {"p": {"tasks": {"a": {"pth": "a.py"}}}}})
    assert not schema.is_valid({"pipeline_deployments": {"d": {"tenant": "acme"}}})


def test_explain_describes_a_key_and_its_fields():
    retry = explain("Pipelines.tasks.retry")
    assert (retry["path"], retry["type"]) == ("pipeline.spec.tasks.retry", "a mapping")
    assert {field["name"]: field["default"] for field in retry["fields"]} == {
        "attempts": 0,
        "delay_seconds": 0,
        "backoff": 1,
    }
    with pytest.raises(NotFoundError, match="Did you mean 'retry'"):
        explain("pipeline.spec.tasks.retyr")


def test_the_reference_names_every_key():
    page = (REPOSITORY / "docs" / "manifests.md").read_text(encoding="utf-8")
    fields = [*every_field("deployment"), *every_field("workspace")]
    assert {field["name"] for field in fields if f"`{field['name']}`" not in page} == set()
    assert all(field["description"].endswith(".") for field in fields)
