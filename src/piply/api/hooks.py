"""The webhook of a git host. It only rings the bell: nothing in a payload is read."""

import hmac

from starlette.exceptions import HTTPException
from starlette.requests import Request

from piply.api.access import same


async def verify(request: Request, secret: bytes) -> None:
    if not secret:
        raise HTTPException(404, "the hook is off until PIPLY_WEBHOOK_SECRET is set")
    if same(request.headers.get("X-Gitlab-Token", "").encode("latin-1"), secret):
        return
    signature = request.headers.get("X-Hub-Signature-256", "").encode("latin-1")
    if not (signature and same(signature, await _signature(request, secret))):
        raise HTTPException(403, "neither X-Hub-Signature-256 nor X-Gitlab-Token matches the webhook secret")


async def _signature(request: Request, secret: bytes) -> bytes:
    """The sender is still a stranger, so the body is never held in memory."""
    digest = hmac.new(secret, digestmod="sha256")
    async for chunk in request.stream():
        digest.update(chunk)
    return f"sha256={digest.hexdigest()}".encode()
