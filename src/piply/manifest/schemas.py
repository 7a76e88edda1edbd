"""JSON Schema for editors, from the models. `python -m piply.manifest.schemas` writes it into `schemas/`."""

import json
from pathlib import Path
from typing import Any

from piply.manifest.models.kinds import KIND, MANIFESTS, SINGLE_FILE
from piply.manifest.scalars import any_case
from piply.manifest.shapes import Either, Key, Keys, ListOf, MapOf, Record, Scalar, Shape, Typed

Schema = dict[str, Any]

# The newest draft that yaml-language-server implements in full.
_DRAFT = "http://json-schema.org/draft-07/schema#"
_ANCHORS: Schema = {"patternProperties": {"^x-": True}}


def generate() -> dict[str, str]:
    """The text of each schema, by file name."""
    schemas = {"manifest.schema.json": _manifest(), "single-file.schema.json": _single_file()}
    return {name: json.dumps(schema, indent=2) + "\n" for name, schema in schemas.items()}


def _manifest() -> Schema:
    writer = _Writer()
    envelope = {**MANIFESTS["Pipeline"].keys, "kind": Key(KIND, "What the document declares.", required=True)}
    del envelope["spec"]
    root = {
        "type": "object",
        "required": list(envelope),
        "properties": writer.properties(envelope, "manifest", partial=False),
        "allOf": [
            {"if": _has("kind", any_case(kind)), "then": writer.schema(shape, kind, partial=False)}
            for kind, shape in MANIFESTS.items()
        ],
    }
    return {"$schema": _DRAFT, **root, "definitions": writer.definitions}


def _single_file() -> Schema:
    writer = _Writer()
    root = writer.record(SINGLE_FILE, "file", partial=False)
    return {"$schema": _DRAFT, **root, "definitions": writer.definitions}


def _has(key: str, schema: Schema) -> Schema:
    return {"required": [key], "properties": {key: schema}}


def _or_null(schema: Schema) -> Schema:
    return {"anyOf": [schema, {"type": "null"}]} if schema else schema


class _Writer:
    """Defines each shape once, under the name of the first key that has it."""

    def __init__(self) -> None:
        self.definitions: dict[str, Schema] = {}
        self.names: dict[tuple[Shape, bool], str] = {}

    def schema(self, shape: Shape, name: str, *, partial: bool) -> Schema:
        partial = partial and not isinstance(shape, Scalar | ListOf)
        if (shape, partial) not in self.names:
            self.names[shape, partial] = name
            self.definitions[name] = self.define(shape, name, partial=partial)
        return {"$ref": f"#/definitions/{self.names[shape, partial]}"}

    def define(self, shape: Shape, name: str, *, partial: bool) -> Schema:
        match shape:
            case Scalar():
                return shape.schema
            case ListOf():
                item = self.schema(shape.item, f"{name}.item", partial=False)
                lone = {"allOf": [item, {"not": {"type": "array"}}]}
                return {"anyOf": [{"type": "array", "items": item}, lone]}
            case MapOf():
                value = self.schema(shape.value, f"{name}.value", partial=partial)
                values = _or_null(value) if partial or shape.bare else value
                return {
                    "type": "object",
                    "additionalProperties": values,
                    **(_ANCHORS if shape.anchors else {}),
                }
            case Record():
                return self.record(shape, name, partial=partial if shape.partial is None else shape.partial)
            case Either():
                forms = shape.forms.items()
                return {
                    "anyOf": [
                        self.schema(each, f"{name}.{form.__name__}", partial=partial) for form, each in forms
                    ]
                }
            case Typed():
                return self.typed(shape, name, partial=partial)
        return {}

    def properties(self, keys: Keys, name: str, *, partial: bool) -> Schema:
        properties = {}
        for field, key in keys.items():
            schema = self.schema(key.shape, f"{name}.{field}", partial=partial)
            # Draft 7 ignores whatever stands beside a $ref.
            wrapped = {"allOf": [schema]} if key.required and not partial else _or_null(schema)
            default = {} if key.default is None else {"default": key.default}
            properties[field] = {"description": key.description, **default, **wrapped}
        return properties

    def record(self, shape: Record, name: str, *, partial: bool) -> Schema:
        others = self.schema(shape.others, f"{name}.other", partial=partial) if shape.others else None
        # The root of an override still has to say what it overrides.
        required = [
            field for field, key in shape.keys.items() if key.required and (shape.partial or not partial)
        ]
        return {
            "type": "object",
            "properties": self.properties(shape.keys, name, partial=partial),
            **({"required": required} if required else {}),
            **_ANCHORS,
            "additionalProperties": (_or_null(others) if partial else others) if others else False,
        }

    def typed(self, shape: Typed, name: str, *, partial: bool) -> Schema:
        schema = self.record(Record(shape.common), name, partial=partial)
        del schema["additionalProperties"]
        tag = schema["properties"][shape.tag]
        tag["examples"] = list(shape.types)
        own = {key: value for key, value in shape.every_key().items() if key not in shape.common}
        plugin = _has(shape.tag, {"type": "string", "not": any_case(*shape.types)})
        if partial:
            return {**schema, "if": plugin, "else": {"properties": self.properties(own, name, partial=True)}}
        return {**schema, "allOf": [self.variant(shape, kind, name) for kind in shape.types]}

    def variant(self, shape: Typed, kind: str, name: str) -> Schema:
        keys = self.record(Record(shape.types[kind]), f"{name}.{kind}", partial=False)
        keys["properties"] |= dict.fromkeys(shape.common, True)
        if kind == shape.default:
            return {"if": {"properties": {shape.tag: _or_null(any_case(kind))}}, "then": keys}
        return {"if": _has(shape.tag, any_case(kind)), "then": keys}


if __name__ == "__main__":
    for file_name, text in generate().items():
        Path("schemas", file_name).write_text(text, encoding="utf-8")
