"""Sends an HTTP request with httpx."""

import ssl
from contextlib import closing, suppress
from typing import TYPE_CHECKING, NamedTuple

import httpx

from piply.errors import PiplyError
from piply.tasks.clients.entry import entry_point
from piply.tasks.clients.tls import trusted_context

if TYPE_CHECKING:
    from piply.tasks.api import Request

MAX_REDIRECTS = 20
MAX_BYTES = 1024**3


class Reply(NamedTuple):
    status: int
    text: str


class StatusError(PiplyError):
    """The server answered with a status that was not expected."""

    def __init__(self, message: str, reply: Reply) -> None:
        super().__init__(message)
        self.reply = reply


@entry_point
def perform(request: "Request") -> str:
    try:
        reply = send(request)
    except StatusError as error:
        # Whole, because a secret that is cut in two can no longer be masked.
        print(error.reply.text)
        raise
    print(f"{_summary(request)} answered {reply.status} with {len(reply.text)} characters")
    return reply.text


def send(request: "Request", max_bytes: int = MAX_BYTES) -> Reply:
    """Raises PiplyError unless the status is an expected one."""
    timeout = httpx.Timeout(request["read_timeout"], connect=request["connect_timeout"])
    try:
        client = httpx.Client(verify=trusted_context(request["ca_file"]), timeout=timeout)
        with client, closing(_follow(client, request)) as response:
            reply = Reply(response.status_code, _text(response, max_bytes))
    except httpx.ConnectTimeout:
        raise PiplyError(f"{_summary(request)}: no connection in {timeout.connect:g} s") from None
    except httpx.TimeoutException:
        raise PiplyError(f"{_summary(request)}: no answer in {timeout.read:g} s") from None
    except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError) as error:
        raise PiplyError(f"{_summary(request)} failed: {error}") from None
    expected = request["expected_status"]
    if reply.status not in (expected or range(200, 300)):
        wanted = " or ".join(map(str, expected)) or "2xx"
        answer = f"{reply.status} {response.reason_phrase}".strip()
        raise StatusError(f"{_summary(request)} answered {answer}, not {wanted}", reply)
    return reply


def _follow(client: httpx.Client, request: "Request") -> httpx.Response:
    headers = [(name.encode(), _bytes(value)) for name, value in request["headers"].items()]
    body = None if request["body"] is None else _bytes(request["body"])
    outgoing = client.build_request(request["method"], request["url"], headers=headers, content=body)
    origin = _origin(outgoing.url)
    for _ in range(MAX_REDIRECTS):
        response = client.send(outgoing, stream=True)
        if response.next_request is None or response.status_code in request["expected_status"]:
            return response
        response.close()
        outgoing = response.next_request
        if _origin(outgoing.url) not in (origin, ("https", *origin[1:])):
            # httpx only holds back Authorization, but any header may carry a key.
            for name in request["headers"].keys() - {"content-type", "accept"}:
                outgoing.headers.pop(name, None)
    raise httpx.TooManyRedirects(f"more than {MAX_REDIRECTS} redirects")


def _origin(url: httpx.URL) -> tuple[str, str, int | None]:
    return url.scheme, url.host, url.port


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _text(response: httpx.Response, max_bytes: int) -> str:
    content = bytearray()
    for chunk in response.iter_bytes():
        content += chunk
        if len(content) > max_bytes:
            raise ValueError(f"the response is past the limit of {max_bytes // 1024**2} MB")
    # A byte order mark is no part of the text, and JSON with one does not parse.
    return content.decode(response.encoding or "utf-8", errors="replace").removeprefix("\ufeff")


def _summary(request: "Request") -> str:
    """Without the path and query: those of a webhook are often its password."""
    with suppress(httpx.InvalidURL, ValueError):
        url = httpx.URL(request["url"])
        if url.host:
            return f"{request['method']} {url.scheme}://{url.netloc.decode()}"
    return f"{request['method']} request"


# httpx imports its transport on first use. Forks inherit it from here.
httpx.HTTPTransport(verify=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)).close()
