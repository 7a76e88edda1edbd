"""One route of the table: a request becomes an operation's arguments, and its result the response."""

import copy
import importlib
import inspect
from collections.abc import Callable, Mapping
from functools import cached_property
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints
from urllib.parse import unquote

from pydantic import BaseModel, ConfigDict, Field, Json, TypeAdapter, ValidationError, create_model
from pydantic_core import ErrorDetails, PydanticSerializationError, to_json
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from piply.errors import InputError, did_you_mean
from piply.operations.project import Project
from piply.operations.remote import AUTHOR_HEADER
from piply.operations.routes import Route

LARGEST_PAGE = 10_000


class Endpoint:
    """Imports and builds nothing until it is first asked, which keeps an idle controller small."""

    def __init__(self, project: Project, route: Route) -> None:
        self._project = project
        self.route = route

    @cached_property
    def operation(self) -> Callable[..., Any]:
        module, _, function = self.route.operation.rpartition(".")
        found: Callable[..., Any] = getattr(importlib.import_module(f"piply.operations.{module}"), function)
        return found

    @cached_property
    def types(self) -> dict[str, Any]:
        return get_type_hints(self.operation, include_extras=True)

    @cached_property
    def path(self) -> type[BaseModel]:
        return self._model("path", ConfigDict())

    @cached_property
    def query(self) -> type[BaseModel]:
        return self._model("query", ConfigDict(extra="forbid", allow_inf_nan=False))

    @cached_property
    def body(self) -> type[BaseModel]:
        return self._model("body", ConfigDict(extra="forbid", allow_inf_nan=False, strict=True))

    def _model(self, place: str, config: ConfigDict) -> type[BaseModel]:
        _project, *parameters = inspect.signature(self.operation).parameters.values()
        fields: dict[str, Any] = {
            parameter.name: _field(parameter, self.types[parameter.name], place)
            for parameter in parameters
            if self.route.place_of(parameter.name) == place
        }
        name = "".join(
            word.title() for word in f"{self.route.operation}.{place}".replace("_", ".").split(".")
        )
        return create_model(name, __config__=config, **fields)

    async def serve(self, request: Request) -> Response:
        body = await request.body() if self.route.method == "POST" else b""
        return await run_in_threadpool(self._answer, request, body)

    def _answer(self, request: Request, body: bytes) -> Response:
        arguments = _checked(self.path.model_validate, request.path_params, "path", {})
        arguments |= self._from_query(request) | self._from_body(body)
        return json_response(self.operation(self._on_behalf_of(request), **arguments))

    def _on_behalf_of(self, request: Request) -> Project:
        person = "".join(filter(str.isprintable, unquote(request.headers.get(AUTHOR_HEADER, ""))))[:100]
        project = copy.copy(self._project)
        project.author, project.over_http = f"{person} (api)" if person else "api", True
        return project

    def _from_query(self, request: Request) -> dict[str, Any]:
        query, fields = request.query_params, self.query.model_fields
        lists = {name for name in query if name in fields and _is_list(fields[name].annotation)}
        repeated = [name for name in query if name not in lists and len(query.getlist(name)) > 1]
        if repeated:
            raise InputError(f"query: '{repeated[0]}' is given more than once")
        given = {name: query.getlist(name) if name in lists else query[name] for name in query}
        return _checked(self.query.model_validate, given, "query", fields)

    def _from_body(self, body: bytes) -> dict[str, Any]:
        if name := self.route.raw_body:
            adapter = TypeAdapter(dict[str, self.types[name]])  # type: ignore[name-defined]
            return _checked(adapter.validate_python, {name: body}, "body", {})
        return _checked(self.body.model_validate_json, body.strip() or b"{}", "body", self.body.model_fields)


def json_response(value: Any, status: int = 200) -> Response:
    try:
        return Response(to_json(value, inf_nan_mode="null"), status, media_type="application/json")
    except PydanticSerializationError:
        import json

        # A file name that isn't UTF-8 has no spelling but an escape.
        return Response(json.dumps(value), status, media_type=JSONResponse.media_type)


def _field(parameter: inspect.Parameter, annotation: Any, place: str) -> tuple[Any, Any]:
    default = ... if parameter.default is parameter.empty else parameter.default
    if parameter.name == "limit":
        largest = max(LARGEST_PAGE, default) if isinstance(default, int) else LARGEST_PAGE
        return annotation, Field(default, ge=1, le=largest)
    if place == "query" and any(issubclass(kind, Mapping) for kind in _containers(annotation)):
        return Annotated[annotation, Json], default
    return annotation, default


def _is_list(annotation: Any) -> bool:
    return any(not issubclass(kind, Mapping) for kind in _containers(annotation))


def _containers(annotation: Any) -> list[type]:
    """`list` for `list[str] | None`."""
    members = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else [annotation]
    origins: list[Any] = [get_origin(member) for member in members]
    return [origin for origin in origins if hasattr(origin, "__contains__")]


def _checked(
    validate: Callable[[Any], Any], given: Any, place: str, known: Mapping[str, Any]
) -> dict[str, Any]:
    try:
        return dict(validate(given))
    except ValidationError as error:
        mistakes = [_words(mistake, known) for mistake in error.errors(include_input=False)[:5]]
        raise InputError(f"{place}: {'; '.join(mistakes)}") from None


def _words(mistake: ErrorDetails, known: Mapping[str, Any]) -> str:
    name = ".".join(map(str, mistake["loc"]))[:200]
    if mistake["type"] == "extra_forbidden":
        return f"'{name}' is unknown.{did_you_mean(name, known)}"
    return f"{name}: {mistake['msg']}" if name else mistake["msg"]
