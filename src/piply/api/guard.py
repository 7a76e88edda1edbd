"""Stands in front of the router, so that a route added later is guarded without asking to be."""

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from piply.api.access import Access

LARGEST_REQUEST = 32 * 1024 * 1024
_TOO_LARGE = "the request is over the limit of 32 MB"

UNGUARDED = {("GET", "/healthz"), ("HEAD", "/healthz"), ("POST", "/api/hooks/git")}
"""The hook checks a signature of its own."""

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; font-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


class Guard:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app = app
        self._access = access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        answer = self._refusal(scope["method"], scope["path"], headers) or _oversize(headers) or self._app
        await answer(scope, _bounded(receive), _hardened(send))

    def _refusal(self, method: str, path: str, headers: Headers) -> Response | None:
        authorization = headers.get("authorization", "")
        if (method, path) in UNGUARDED or self._access.may_write(authorization):
            return None
        recognized = self._access.recognizes(authorization)
        if method in ("GET", "HEAD"):
            if recognized or self._access.is_open_to(headers.get("host", "")):
                return None
            return _challenge("Basic", "reading needs a token, or a user name and password")
        advice = "writing needs `Authorization: Bearer` with PIPLY_API_TOKEN, or the state folder's `token`"
        if recognized:
            return JSONResponse({"detail": f"this credential can only read: {advice}"}, 403)
        return _challenge("Bearer", advice)


def _challenge(scheme: str, detail: str) -> Response:
    return JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": f'{scheme} realm="piply"'})


def _oversize(headers: Headers) -> Response | None:
    declared = int(headers.get("content-length", 0))
    return JSONResponse({"detail": _TOO_LARGE}, 413) if declared > LARGEST_REQUEST else None


def _bounded(receive: Receive) -> Receive:
    """Count a body as it arrives: a chunked one declares no length."""
    size = 0

    async def receive_counted() -> Message:
        nonlocal size
        message = await receive()
        size += len(message.get("body", b""))
        if size > LARGEST_REQUEST:
            raise HTTPException(413, _TOO_LARGE)
        return message

    return receive_counted


def _hardened(send: Send) -> Send:
    """Add each security header that the route has not set for itself."""

    async def send_with_headers(message: Message) -> None:
        if message["type"] == "http.response.start":
            headers = MutableHeaders(scope=message)
            for name, value in _HEADERS.items():
                headers.setdefault(name, value)
        await send(message)

    return send_with_headers
