"""The API keeps to its own OpenAPI description."""

import re
import subprocess
import sys
from pathlib import Path

from piply.operations.routes import ROUTES
from tests.driver import REPOSITORY, manifest, program, shell

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


def test_every_route_is_described(http):
    paths = http.get("/openapi.json").json()["paths"]

    for route in ROUTES:
        described = paths[route.path.replace(":path", "")][route.method.lower()]
        assert described["summary"] != route.operation, f"{route.operation} needs a docstring"
        assert described["responses"]["200"]["content"]["application/json"]["schema"]
        assert ({} in described["security"]) == (route.method == "GET")


def test_every_route_is_in_the_docs():
    def shape(text):
        return re.sub(r"\{\w+(:path)?\}", "{}", text)

    listed = set(re.findall(r"`(\w+ /api/\S+)`", shape((REPOSITORY / "docs/http.md").read_text())))

    assert listed == {shape(f"{route.method} {route.path}") for route in ROUTES} | {"POST /api/hooks/git"}


def test_generated_requests_get_described_answers(http, piply):
    declared = manifest("a", schedule="0 2 * * *", tasks={"t": shell("true")})
    http.post("/api/apply", content=declared).raise_for_status()
    run = http.post("/api/pipelines/a/run").json()
    piply.write(
        "schemathesis.toml", f"[parameters]\npipeline_id = 'a'\ntask_id = 't'\nrun_id = '{run['id']}'"
    )

    command = [program("schemathesis", Path(sys.executable).parent), "run", f"{http.base_url}/openapi.json"]
    options = ["--header=Authorization: Bearer secret", f"--checks={CHECKS}", "--phases=fuzzing"]
    size = ["--seed=1", "--max-examples=8", "--suppress-health-check=all", "--warnings=off"]
    result = subprocess.run([*command, *options, *size], cwd=piply.root, capture_output=True, text=True)

    assert result.returncode == 0, result.stdout + result.stderr
