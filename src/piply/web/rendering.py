"""A request becomes a view's arguments, and what the view gives becomes HTML."""

import importlib
import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache, partial
from typing import Any, get_type_hints

from jinja2 import Environment, PackageLoader, StrictUndefined
from pydantic import NonNegativeInt, TypeAdapter, ValidationError
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from piply import __version__
from piply.errors import InputError, PiplyError
from piply.operations import settings
from piply.operations.project import Project
from piply.operations.remote import status_of
from piply.plan.drawing.marks import MARKS
from piply.web import ansi, links, words
from piply.web.pages import files
from piply.web.site import ZONE_COOKIE, Page

_TEMPLATES = Environment(
    loader=PackageLoader("piply.web"),
    autoescape=True,
    undefined=StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
    finalize=lambda value: "" if value is None else value,
)
_TEMPLATES.filters.update(words.FILTERS, painted=ansi.paint)
_TEMPLATES.globals.update(
    MARKS=MARKS,
    SECTIONS=links.SECTIONS,
    VERSION=__version__,
    static=files.static_url,
    url=links.url,
    shell=words.shell,
)


def respond(project: Project, page: Page, request: Request) -> Response:
    module, _, name = page.view.partition(".")
    try:
        view = getattr(importlib.import_module(f"piply.web.pages.{module}"), name)
        shown = view(project, **_arguments(view, request))
        return _html(project, request, page.template, shown) if page.template else shown
    except (PiplyError, OSError) as error:
        status, message = status_of(error), str(error)
    except Exception as error:  # an open page would take anything but a page for piply being gone
        logging.getLogger("piply").exception("cannot show %s", page.path)
        status, message = 500, f"{type(error).__name__} in the controller; its log has more."
    return _html(project, request, "error.html", {"status": status, "message": message}, status)


def _html(
    project: Project, request: Request, template: str, shown: Mapping[str, Any], status: int = 200
) -> Response:
    path, query = request.scope["path"], dict(request.query_params)
    workspace = project.folder.project.name
    with suppress(PiplyError):  # an error page must not need the state
        workspace = settings.title(project)
    text = _TEMPLATES.get_template(template).render(
        shown, workspace=workspace, now=project.clock(), path=path, here=partial(links.altered, path, query)
    )
    # A file's name may not be UTF-8.
    return HTMLResponse(text.encode(errors="replace"), status)


def _arguments(view: Callable[..., Any], request: Request) -> dict[str, Any]:
    """By name from the path and query, where an empty field counts as not given. A NamedTuple groups some."""
    given = {**request.query_params, **request.path_params, "zone": request.cookies.get(ZONE_COOKIE)}
    arguments: dict[str, Any] = {}
    for name, kind in _parameters(view).items():
        if kind is Request:
            arguments[name] = request
        elif hasattr(kind, "_fields"):
            arguments[name] = kind(**_arguments(kind, request))
        elif given.get(name):
            try:
                arguments[name] = _adapter(kind).validate_python(given[name])
            except ValidationError as error:
                raise InputError(f"{name}: {error.errors()[0]['msg']}") from None
    return arguments


@cache
def _parameters(view: Callable[..., Any]) -> dict[str, Any]:
    return {name: kind for name, kind in get_type_hints(view).items() if name not in ("project", "return")}


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(NonNegativeInt if kind in (int, int | None) else kind)
