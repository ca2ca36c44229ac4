"""The dashboard's routes, and the frame around every view."""

from collections.abc import Callable
from concurrent.futures import wait
from functools import lru_cache, partial
from importlib.resources import files

from starlette.applications import Starlette
from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from mcpsight.log.files import ReadError
from mcpsight.query.browsing import series
from mcpsight.query.report import gaps
from mcpsight.query.selection import Selection
from mcpsight.views.web.access import TOKEN, guarded
from mcpsight.views.web.address import Address, AddressError
from mcpsight.views.web.background import Background
from mcpsight.views.web.filters import filters
from mcpsight.views.web.pages import (
    alerts,
    callers,
    calls,
    chains,
    compare,
    errors,
    events,
    findings,
    overview,
    search,
    timeline,
    tools,
)
from mcpsight.views.web.pages.view import MovedError, View, Visit
from mcpsight.views.web.rendering import render
from mcpsight.views.web.source import RecordingsSource

_TABS: dict[str, dict[str, Callable[[Visit], View]]] = {
    "overview": {"overview": overview.show},
    "alerts": {"alerts": alerts.show},
    "errors": {"errors": errors.show_list, "error": errors.show},
    "findings": {"findings": findings.show},
    "tools": {"tools": tools.show_list, "tool": tools.show, "advice": tools.show_advice},
    "calls": {"calls": calls.show_list, "call": calls.show, "search": search.show},
    "callers": {"callers": callers.show},
    "chains": {"chains": chains.show_list, "chain": chains.show},
    "timeline": {"timeline": timeline.show},
    "compare": {"compare": compare.show},
    "events": {"events": events.show},
}
_UNFILTERED = ("chain", "call", "search")
"""These views open what their address names, whatever the filters are. Their links keep the filters."""
_FILES = {"style.css": "text/css", "live.js": "text/javascript", "icon.svg": "image/svg+xml"}
_HEADERS = {
    # A page may show a call's real values, which the browser must not keep on disk.
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        "default-src 'self'; style-src 'self' 'unsafe-inline'; base-uri 'none'; form-action 'self'; "
        "frame-ancestors 'none'"
    ),
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_PROGRESS_AFTER_SECONDS = 0.2
_PAGES_CACHED = 16


def application(source: RecordingsSource, background: Background, token: str) -> ASGIApp:
    def current_version() -> str:
        return f"{source.version()} {background.changes}"

    @lru_cache(_PAGES_CACHED)
    def cached_page(query: str, version: str) -> Response:
        """So that Back, and a second window, cost nothing while nothing changes."""
        return _answer(source, background, Address(QueryParams(query).multi_items()), version)

    def page(request: Request) -> Response:
        query = QueryParams([pair for pair in request.query_params.multi_items() if pair[0] != TOKEN])
        here = Address(query.multi_items())
        # Values are looked up each time, and not even kept in memory.
        draw = partial(_answer, source, background, here) if "values" in here else partial(cached_page, str(query))
        answer = source.submit(lambda: draw(current_version()))
        while "text/html" in request.headers.get("accept", "") and not wait([answer], _PROGRESS_AFTER_SECONDS).done:
            if (done := source.indexed) is not None:
                answer.cancel()  # A job that has begun, such as the indexing, goes on.
                return _framed(View("indexing", "Indexing", done=done), here, "indexing")
        return answer.result()

    def version(_: Request) -> Response:
        return PlainTextResponse(current_version(), headers=_HEADERS)

    async def file(request: Request) -> Response:
        name = request.url.path.lstrip("/")
        return Response(files(__package__).joinpath("static", name).read_bytes(), 200, _HEADERS, _FILES[name])

    routes = [Route("/", page), Route("/version", version), *(Route(f"/{name}", file) for name in _FILES)]
    return guarded(Starlette(routes=routes), token)


def _answer(source: RecordingsSource, background: Background, here: Address, version: str) -> Response:
    if here.view == "compare":  # A time filter would silently cut one of its sides short.
        here = here.without("since", "until")
    is_filtered = here.view not in _UNFILTERED
    frame: dict[str, object] = {"filters": filters(here, []) if is_filtered else None}
    try:
        if not (tab := _tab_of(here)):
            raise AddressError(f"there is no view named {here.view}. Choose one above.")
        selection = here.selection()
        recordings = source.recordings(selection if is_filtered else Selection())
        visit = Visit(here, recordings, source.settings, background)
        if is_filtered:
            names = series.names(recordings)
            if not (recordings.files if selection.since or selection.until else names):
                return _framed(overview.welcome(source.settings), here, version, **_notices(visit, selection))
            frame["filters"] = filters(here, names)
        view = _TABS[tab][here.view](visit)
        return _framed(view, here, version, 200, **frame, **_notices(visit, view.covers or selection), visit=visit)
    except MovedError as moved:
        return RedirectResponse(f"/{moved}", headers=_HEADERS)
    except (AddressError, ReadError) as problem:
        view = View("problem", "This cannot be shown", problem=str(problem))
        return _framed(view, here, version, 400 if isinstance(problem, AddressError) else 500, **frame)


def _notices(visit: Visit, covered: Selection) -> dict[str, object]:
    """What heads every view: the servers that are down, and what the recordings are known to lack."""
    recordings = visit.recordings.narrowed(covered)
    return {"down": alerts.down_now(visit), "gaps": gaps(recordings), "skipped_lines": recordings.skipped_lines()}


def _tab_of(here: Address) -> str | None:
    return next((tab for tab, views in _TABS.items() if here.view in views), None)


def _framed(view: View, here: Address, version: str, status: int = 200, /, **frame: object) -> Response:
    frame = {
        "filters": None,
        "down": [],
        "gaps": [],
        "skipped_lines": 0,
        "tabs": list(_TABS),
        "tab": _tab_of(here),
    } | frame
    html = render(view.template, title=view.title, here=here, version=version, **frame, **view.shown)
    return HTMLResponse(html, status, _HEADERS)
