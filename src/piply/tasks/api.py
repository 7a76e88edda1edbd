"""The `api` and `webhook` types: one HTTP request."""

import json
from collections.abc import Iterator
from typing import TypedDict
from urllib.parse import urlencode

from piply.manifest.resource import Spec
from piply.plan.substitution.template import as_text
from piply.supervisor.protocol import Call
from piply.tasks.host import HostScope
from piply.tasks.launch import CONNECT_SECONDS, Launch, ca_file

SILENCE_SECONDS = 300.0
_CREDENTIAL_HEADERS = frozenset({"authorization", "proxy-authorization", "x-api-key"})


class Request(TypedDict):
    method: str
    url: str
    headers: dict[str, str]
    body: str | None
    expected_status: list[int]
    """Empty means any 2xx."""
    ca_file: str | None
    connect_timeout: float
    read_timeout: float


def action(launch: Launch) -> Call:
    return launch.client_call("http", request=request(launch.task, launch.scope))


def request(spec: Spec, scope: HostScope) -> Request:
    """The request that the keys of a task, sensor or alert describe."""
    headers = {"content-type": "application/json"} if spec.get("body") is not None else {}
    if "token" in spec:
        headers["authorization"] = f"Bearer {scope.text(spec['token'])}"
    headers.update((name.lower(), scope.text(value)) for name, value in spec.get("headers", {}).items())
    for name in _CREDENTIAL_HEADERS.intersection(headers):
        scope.hide_if_distinctive(headers[name].rpartition(" ")[2])
    return Request(
        method=spec.get("method", "POST" if spec.get("type") == "webhook" else "GET"),
        url=scope.location(spec["url"]),
        headers=headers,
        body=_body(spec.get("body"), headers.get("content-type", ""), scope),
        expected_status=spec.get("expected_status", []),
        ca_file=ca_file(spec, scope),
        connect_timeout=spec.get("connect_timeout", CONNECT_SECONDS),
        read_timeout=spec.get("timeout") or SILENCE_SECONDS,
    )


def _body(body: object, content_type: str, scope: HostScope) -> str | None:
    if body is None:
        return None
    from piply.plan.substitution.body import FORM

    media_type = content_type.partition(";")[0].strip().lower()
    if isinstance(body, str):
        return scope.body(body, media_type)
    if media_type == FORM and isinstance(body, dict):
        return urlencode(list(_fields(scope.tree(body))), errors="surrogateescape")
    return json.dumps(scope.tree(body))


def _fields(form: Spec) -> Iterator[tuple[str, str]]:
    """A list repeats its name."""
    for name, value in form.items():
        yield from ((name, as_text(item)) for item in (value if isinstance(value, list) else [value]))
