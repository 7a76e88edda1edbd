"""Calls an operation on a controller elsewhere, with the results and errors of a local call."""

import functools
import inspect
import json
import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Self, TypeVar
from urllib.parse import quote

from piply.errors import (
    ConflictError,
    InputError,
    ManifestError,
    NotFoundError,
    PiplyError,
    Problem,
    StateError,
)
from piply.operations.project import Project
from piply.operations.routes import ROUTES, Route

if TYPE_CHECKING:
    import httpx

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_STATUS_OF_ERROR: dict[type[PiplyError], int] = {
    InputError: 422,
    NotFoundError: 404,
    ConflictError: 409,
    StateError: 503,
}
_ERROR_OF_STATUS = {status: kind for kind, status in _STATUS_OF_ERROR.items()} | {413: InputError}

AUTHOR_HEADER = "Piply-Author"
"""Names the person behind the token, for revisions and pauses."""


def status_of(error: Exception) -> int:
    """For a PiplyError or an OSError."""
    otherwise = 503 if isinstance(error, OSError) else 400
    return next((status for kind, status in _STATUS_OF_ERROR.items() if isinstance(error, kind)), otherwise)


class Remote:
    def __init__(self, url: str, token: str | None = None) -> None:
        import httpx

        headers = {AUTHOR_HEADER.encode(): quote(os.environb.get(b"USER", b"")).encode()}
        if token:
            headers[b"Authorization"] = _bearer(token)
        try:
            address = httpx.URL(url if "://" in url else f"http://{url}")
        except httpx.InvalidURL as error:
            raise InputError(f"the server's URL is not valid: {error}") from None
        self.url = str(address.copy_with(userinfo=b""))
        self._client = httpx.Client(base_url=address, headers=headers, timeout=httpx.Timeout(300, connect=10))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._client.close()

    def call(
        self,
        operation: Callable[Concatenate[Project, Arguments], Result],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result:
        import httpx

        route = _route(operation)
        _project, *arguments = inspect.signature(operation).bind(None, *args, **kwargs).arguments.items()
        try:
            response = self._client.request(route.method, **_request(route, dict(arguments)))
        except (UnicodeEncodeError, httpx.InvalidURL) as error:
            raise InputError(f"this cannot be sent to a server: {error}") from error
        except httpx.HTTPError as error:
            raise PiplyError(f"cannot reach {self.url}: {error}. Is `piply start` running there?") from error
        result: Result = self._result(response)
        return result

    def _result(self, response: "httpx.Response") -> Any:
        try:
            body = response.json()
            if response.is_success:
                return body
            detail, problems = body["detail"], [Problem(**problem) for problem in body.get("problems", ())]
        except (ValueError, LookupError, TypeError):
            answer = f"{response.status_code} {response.reason_phrase}"
            raise PiplyError(f"{self.url} answered {answer}, and not as piply does. Check the URL.") from None
        if response.status_code in (401, 403):
            raise PiplyError(f"{self.url} refused: {detail}. Set PIPLY_API_TOKEN to the controller's token.")
        if problems:
            raise ManifestError(problems)
        raise _ERROR_OF_STATUS.get(response.status_code, PiplyError)(detail)


@functools.cache
def connect(url: str) -> Remote:
    """One connection for the whole process, with the token from the environment."""
    return Remote(url, os.environ.get("PIPLY_API_TOKEN") or os.environ.get("PIPLY_READ_TOKEN"))


def _bearer(token: str) -> bytes:
    # The HTTP library would refuse it too, in a message that quotes it.
    if not token.strip().isprintable():
        raise InputError("the token holds a line break or a control character")
    return f"Bearer {token.strip()}".strip().encode()


def _route(operation: Callable[..., Any]) -> Route:
    name = f"{operation.__module__}.{operation.__name__}".removeprefix("piply.operations.")
    for route in ROUTES:
        if route.operation == name:
            return route
    raise InputError(f"{name} is local only: run this on the controller's machine, without --server")


def _request(route: Route, arguments: Mapping[str, Any]) -> dict[str, Any]:
    def at(place: str) -> dict[str, Any]:
        return {name: value for name, value in arguments.items() if route.place_of(name) == place}

    query = {name: _query_value(value) for name, value in at("query").items() if value is not None}
    request = {"url": _path(route, at("path")), "params": query}
    if route.raw_body:
        return request | {
            "content": arguments[route.raw_body],
            "headers": {"Content-Type": "application/yaml"},
        }
    return request | {"json": at("body") or None}


def _query_value(value: Any) -> Any:
    return json.dumps(value) if isinstance(value, Mapping) else value


def _path(route: Route, values: Mapping[str, Any]) -> str:
    path = route.path
    for name, value in values.items():
        text = str(value)
        # A server decodes before it routes, so these would name another route.
        if text in ("", ".", "..") or ("/" in text and f"{{{name}}}" in path):
            raise NotFoundError(f"no {name.removesuffix('_id')} is named '{text}'")
        path = path.replace(f"{{{name}:path}}", f"{{{name}}}").replace(f"{{{name}}}", quote(text, safe=""))
    return path
