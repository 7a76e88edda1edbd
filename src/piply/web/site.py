"""The table of pages, and how a request becomes one. Nothing heavy is imported until the first."""

import threading
from typing import NamedTuple

from starlette.concurrency import run_in_threadpool
from starlette.convertors import PathConvertor, register_url_convertor
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from piply.operations.project import Project
from piply.web.live import Live

ZONE_COOKIE = "piply-zone"
REFRESH_HEADER = "Piply-Refresh"


class _FilePath(PathConvertor):
    regex = "(?s:.*)"  # a file's name may hold a newline


register_url_convertor("file", _FilePath())


class Page(NamedTuple):
    path: str
    view: str
    """`module.function`, under `piply.web.pages`."""
    template: str | None = None
    """Without one, the view makes its own response."""
    shared: bool = True
    """Those who ask at about the same time get the same rendering."""


PAGES = [
    Page("/", "overview.show", "overview.html"),
    Page("/pipelines", "pipelines.search", "pipelines.html"),
    Page("/pipelines/{pipeline_id}", "pipelines.show", "pipeline.html"),
    Page("/runs", "history.search", "runs.html"),
    Page("/runs/{run_id}", "run.show", "run.html"),
    Page("/runs/{run_id}/log", "log.show", "log.html", shared=False),
    Page("/runs/{run_id}/log.txt", "files.log", shared=False),
    Page("/runs/{run_id}/artifacts/{path:file}", "files.artifact", shared=False),
    Page("/execution-matrix", "history.matrix", "matrix.html"),
    Page("/logs", "log.search", "logs.html", shared=False),
    Page("/revisions", "revisions.show", "revisions.html"),
    Page("/revisions/{number}", "revisions.show", "revisions.html"),
    Page("/settings", "overview.settings", "settings.html"),
    Page("/wallboard", "overview.wallboard", "wallboard.html"),
    Page("/palette", "palette.show", "palette.html", shared=False),
    Page("/static/{name}", "files.static", shared=False),
]
MISSING = Page("", "files.missing", shared=False)


class Site:
    def __init__(self, project: Project, stopping: threading.Event) -> None:
        self._project = project
        self._live = Live(project, stopping)

    def routes(self) -> list[Route]:
        return [*map(self._route, PAGES), Route("/live", self._stream)]

    async def serve(self, page: Page, request: Request) -> Response:
        def render() -> Response:
            from piply.web.rendering import respond

            return respond(self._project, page, request)

        if not page.shared:
            return await run_in_threadpool(render)
        key = (request.scope["raw_path"], request.scope["query_string"], request.cookies.get(ZONE_COOKIE))
        made = await self._live.shared(key, render, is_refresh=REFRESH_HEADER in request.headers)
        return Response(made.body, made.status_code, media_type=made.media_type)

    def _route(self, page: Page) -> Route:
        async def serve(request: Request) -> Response:
            return await self.serve(page, request)

        return Route(page.path, serve)

    async def _stream(self, request: Request) -> Response:
        events = self._live.events() if request.method == "GET" else ()
        # The header keeps nginx from holding events back.
        return StreamingResponse(events, media_type="text/event-stream", headers={"X-Accel-Buffering": "no"})
