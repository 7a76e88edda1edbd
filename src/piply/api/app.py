"""The application: the table's routes, the few that are no operation, the pages, and errors as JSON."""

import functools
import threading
from collections.abc import Sequence
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp

from piply.api import hooks
from piply.api.access import Access
from piply.api.endpoint import Endpoint, json_response
from piply.api.guard import Guard
from piply.controller.reconciler import Loop
from piply.errors import ManifestError, PiplyError
from piply.operations import sources
from piply.operations.project import Project
from piply.operations.remote import status_of
from piply.operations.routes import ROUTES
from piply.web.site import MISSING, Site


def create(project: Project, access: Access, loops: Sequence[Loop], stopping: threading.Event) -> ASGIApp:
    site = Site(project, stopping)

    async def not_found(request: Request, error: Any) -> Response:
        if request.method == "GET" and "text/html" in request.headers.get("accept", ""):
            return await site.serve(MISSING, request)
        return json_response({"detail": error.detail}, 404)

    app = FastAPI(
        openapi_url=None,
        redirect_slashes=False,
        exception_handlers={
            PiplyError: _refuse,
            ClientDisconnect: _refuse,
            OSError: _refuse,
            404: not_found,
            500: _apologize,
        },
    )
    endpoints = [Endpoint(project, route) for route in ROUTES]
    for endpoint in endpoints:
        app.add_route(endpoint.route.path, endpoint.serve, methods=[endpoint.route.method])
    others = _other_routes(project, access, loops)
    app.include_router(others)
    app.router.routes.extend(site.routes())

    @functools.cache
    def description() -> dict[str, Any]:
        from piply.api.description import describe

        return describe(endpoints, others)

    app.add_route("/openapi.json", lambda _: json_response(description()))
    return Guard(app, access)


def _other_routes(project: Project, access: Access, loops: Sequence[Loop]) -> APIRouter:
    router = APIRouter(tags=["controller"])

    @router.head("/healthz", include_in_schema=False)
    @router.get("/healthz", summary="Answer while the controller is up.", operation_id="health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @router.get("/metrics", summary="Metrics for Prometheus.", response_class=PlainTextResponse)
    def metrics() -> Response:
        from piply.api.metrics import exposition

        return PlainTextResponse(exposition(project, loops), media_type="text/plain; version=0.0.4")

    @router.post("/api/hooks/git", summary="Fetch the git source now.", operation_id="hooks.git")
    async def git_hook(request: Request) -> dict[str, str]:
        await hooks.verify(request, access.webhook_secret)
        await run_in_threadpool(sources.request_fetch, project)
        return {"status": "fetching"}

    return router


async def _refuse(_: Request, error: Exception) -> Response:
    body: dict[str, Any] = {"detail": str(error)}
    if isinstance(error, ManifestError):
        body["problems"] = [problem._asdict() for problem in error.problems]
    return json_response(body, status_of(error))


async def _apologize(_: Request, error: Exception) -> Response:
    response = json_response({"detail": f"{type(error).__name__} in the controller; its log has more"}, 500)
    response.headers["Connection"] = "close"  # uvicorn drops it, and the client's next request with it
    return response
