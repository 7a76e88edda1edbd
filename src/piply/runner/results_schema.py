"""The schema of `run_results.json`. `python -m piply.runner.results_schema` writes it into `schemas/`."""

import json
from pathlib import Path

from pydantic import ConfigDict, RootModel

from piply.runner.results import Results

FILE_NAME = "run-results.schema.json"


class _Documented(RootModel[Results]):
    model_config = ConfigDict(use_attribute_docstrings=True, title="run_results.json")


def generate() -> str:
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **_Documented.model_json_schema()}
    return json.dumps(schema, indent=2) + "\n"


if __name__ == "__main__":
    Path("schemas", FILE_NAME).write_text(generate(), encoding="utf-8")
