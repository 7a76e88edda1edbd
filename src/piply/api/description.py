"""The OpenAPI description, made on request from the same models that check the requests."""

import inspect
from collections.abc import Iterable
from typing import Annotated, Any, NotRequired

from fastapi import APIRouter, Body, FastAPI, Query
from typing_extensions import TypedDict

from piply import __version__
from piply.api.endpoint import Endpoint
from piply.api.guard import UNGUARDED


class ManifestProblem(TypedDict):
    file: str
    line: int | None
    message: str


class Refusal(TypedDict):
    detail: str
    problems: NotRequired[list[ManifestProblem]]


_REFUSALS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Refusal, "description": "Refused"},
    503: {"model": Refusal, "description": "The state cannot be used"},
}
_SCHEMES = {"bearer": {"type": "http", "scheme": "bearer"}, "basic": {"type": "http", "scheme": "basic"}}
_YAML_BODY = {"requestBody": {"required": True, "content": {"application/yaml": {"schema": {}}}}}


def describe(endpoints: Iterable[Endpoint], others: APIRouter) -> dict[str, Any]:
    """Response models are costly to build, so they live in an app that serves nothing and is dropped."""
    app = FastAPI(title="piply", version=__version__, responses=_REFUSALS)
    app.include_router(others)
    for endpoint in endpoints:
        _add(app, endpoint)
    description = app.openapi()
    description["components"]["securitySchemes"] = _SCHEMES
    for path, methods in description["paths"].items():
        for method, operation in methods.items():
            operation["security"] = _security(method.upper(), path)
    return description


def _add(app: FastAPI, endpoint: Endpoint) -> None:
    def shape() -> None:
        """Only carries a signature."""

    route = endpoint.route
    vars(shape)["__signature__"] = inspect.Signature(list(_parameters(endpoint)))
    summary, _, details = (inspect.getdoc(endpoint.operation) or route.operation).partition("\n\n")
    app.add_api_route(
        route.path,
        shape,
        methods=[route.method],
        operation_id=route.operation,
        summary=summary,
        description=details or summary,
        tags=[route.path.split("/")[2]],
        response_model=endpoint.types["return"],
        openapi_extra=_YAML_BODY if route.raw_body else None,
    )


def _parameters(endpoint: Endpoint) -> Iterable[inspect.Parameter]:
    def parameter(name: str, annotation: Any, default: Any = inspect.Parameter.empty) -> inspect.Parameter:
        return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=annotation, default=default)

    yield from (parameter(name, endpoint.types[name]) for name in endpoint.route.path_names())
    if endpoint.query.model_fields:
        yield parameter("query", Annotated[endpoint.query, Query()])
    if fields := endpoint.body.model_fields.values():
        required = any(field.is_required() for field in fields)
        yield parameter(
            "body", Annotated[endpoint.body, Body()], inspect.Parameter.empty if required else None
        )


def _security(method: str, path: str) -> list[dict[str, list[str]]]:
    if (method, path) in UNGUARDED:
        return []
    return [{"bearer": []}, {"basic": []}, {}] if method == "GET" else [{"bearer": []}]
