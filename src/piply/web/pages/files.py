"""What is served as it is: the site's own files, whole logs, and artifacts."""

import hashlib
import mimetypes
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from urllib.parse import quote, unquote

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from piply.errors import NotFoundError
from piply.operations import artifacts, log_windows
from piply.operations.project import Project
from piply.store import runs

_BLOCK = 1 << 18
_TEXT = "text/plain; charset=utf-8"
_OWN_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_SHOWN_AS_THEY_ARE = ("text/html", "image/", "application/json")

# Without allow-same-origin, a report's scripts run in an origin of their own, and may fetch nothing.
_SANDBOX = (
    "sandbox allow-scripts allow-downloads; default-src 'none'; script-src 'unsafe-inline' 'unsafe-eval'; "
    "style-src 'unsafe-inline'; img-src data: blob:; font-src data:; form-action 'none'; base-uri 'none'; "
    "frame-ancestors 'none'"
)


@cache
def _own_files() -> dict[str, bytes]:
    files = (Path(__file__).parent.parent / "static").iterdir()
    return {file.name: file.read_bytes() for file in files if file.suffix in _OWN_TYPES}


@cache
def static_url(name: str) -> str:
    """Changes with the file, so browsers may keep it for good."""
    return f"/static/{name}?v={hashlib.sha256(_own_files()[name]).hexdigest()[:10]}"


def static(project: Project, name: str) -> Response:
    if name not in _own_files():
        return missing(project)
    kept = {"Cache-Control": "private, max-age=31536000, immutable"}
    return Response(_own_files()[name], headers=kept, media_type=_OWN_TYPES[Path(name).suffix])


def missing(project: Project) -> Response:
    raise NotFoundError("there is no page at this address.")


def log(project: Project, run_id: str, task: str = "", attempt: int = 0) -> Response:
    run = runs.get(project.db, run_id)
    found = log_windows.attempt_log(project, run, task, attempt)
    if found is None or not found.path.exists():
        raise NotFoundError(f"task '{task}' has printed nothing.")
    return _File(found.path, _TEXT, "attachment", f"{run.id}-{task}-{found.attempt}.log")


def artifact(project: Project, run_id: str, request: Request) -> Response:
    # From the bytes as they came, since a file's name need not be UTF-8.
    path = unquote(request.scope["raw_path"], errors="surrogateescape").split("/", 4)[-1]
    file = artifacts.locate(project, run_id, path)
    kind, compression = mimetypes.guess_type(file)
    if kind and not compression and kind.startswith(_SHOWN_AS_THEY_ARE):
        return _File(file, kind, "inline", file.name)
    if kind and not compression and kind.startswith("text/"):
        return _File(file, _TEXT, "inline", file.name)
    return _File(file, "application/octet-stream", "attachment", file.name)


class _File(StreamingResponse):
    """A file as it is now, though a task may still be writing it."""

    def __init__(self, path: Path, kind: str, disposition: str, name: str) -> None:
        self._file = os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW), "rb")
        spelled = quote(name, safe="", errors="replace")
        headers = {
            "Content-Disposition": f"{disposition}; filename*=UTF-8''{spelled}",
            "Content-Security-Policy": _SANDBOX,
        }
        super().__init__(self._blocks(os.fstat(self._file.fileno()).st_size), 200, headers, kind)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._file:  # also when the reader leaves early
            await super().__call__(scope, receive, send)

    def _blocks(self, size: int) -> Iterator[bytes]:
        while block := self._file.read(min(_BLOCK, size - self._file.tell())):
            yield block
