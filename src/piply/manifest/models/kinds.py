"""Whole documents: the four kinds, and the single-file form that holds several of them."""

from piply.manifest import scalars
from piply.manifest.models.pipeline import DEPLOYMENT, PIPELINE
from piply.manifest.models.workspace import WORKSPACE
from piply.manifest.resource import API_VERSION, Kind
from piply.manifest.scalars import FILLED, NAME, TEXT, choice
from piply.manifest.shapes import Key, ListOf, MapOf, Record

_SPECS: dict[Kind, Key] = {
    "Pipeline": Key(PIPELINE, "A runnable graph of tasks.", required=True),
    "PipelineTemplate": Key(PIPELINE, "The keys of a Pipeline, for deployments to use.", required=True),
    "PipelineDeployment": Key(
        DEPLOYMENT, "A template with overrides: mappings merge, lists replace, `null` removes.", required=True
    ),
    "Workspace": Key(WORKSPACE, "What all pipelines share. There is one at most."),
}
_METADATA = Record(
    {
        "name": Key(NAME, "Letters, digits, `_`, `-` and `.`.", required=True),
        "labels": Key(MapOf(TEXT), "Pairs to select by, with `-l`."),
        "annotations": Key(MapOf(TEXT), "Notes for people and other tools."),
    },
)

KIND = choice(*_SPECS)
MANIFESTS = {
    kind: Record(
        {
            "apiVersion": Key(choice(API_VERSION), "The version of this format.", required=True),
            "kind": Key(choice(kind), "What the document declares.", required=True),
            "metadata": Key(_METADATA, "Its name and labels.", required=True),
            "spec": spec,
        },
        hints={
            **{
                key: f"'{key}' belongs under `spec`: indent it."
                for key in (*DEPLOYMENT.keys, *WORKSPACE.keys)
            },
            **{key: f"'{key}' belongs under `metadata`: indent it." for key in _METADATA.keys},
        },
    )
    for kind, spec in _SPECS.items()
}

SECTIONS: dict[str, Kind] = {
    "pipelines": "Pipeline",
    "pipeline_templates": "PipelineTemplate",
    "pipeline_deployments": "PipelineDeployment",
}
SINGLE_FILE = Record(
    {
        "version": Key(TEXT, "The version of the single-file form.", "1"),
        "include": Key(ListOf(FILLED), "Further files, folders or globs to read, relative to this file."),
        **WORKSPACE.keys,
        **{
            section: Key(
                MapOf(_SPECS[kind].shape, scalars.name, anchors=True), f"The spec of each {kind}, by name."
            )
            for section, kind in SECTIONS.items()
        },
    }
)
