"""Sees what happens in HTTP around a server: its app's start and stop, and requests that never get through to it.

Both belong to the outermost app, which is often a FastAPI that we are never shown. So the hook is on Starlette itself.
"""

import functools
import inspect
from collections.abc import Awaitable, Iterator
from contextlib import suppress
from typing import Any

from starlette.applications import Starlette
from starlette.routing import Match
from starlette.types import Message, Receive, Scope, Send

from mcpsight.record.metrics_of_workers import supervisor_pid
from mcpsight.record.taps.harmless import harmless
from mcpsight.record.taps.inprocess import stopping
from mcpsight.record.taps.inprocess.metrics_endpoint import ENDPOINT
from mcpsight.record.taps.inprocess.tap import Tap, written
from mcpsight.record.taps.threaded import AUTH_STATUSES

_MOST_LAYERS = 20
_NOTED = "mcpsight.turned_away"


def attach(tap: Tap, server: Any, metrics_path: str | None) -> None:
    def marking(make_app: Any) -> Any:
        @functools.wraps(make_app)
        def make_marked_app(*args: Any, **kwargs: Any) -> Any:
            app = make_app(*args, **kwargs)
            with harmless:
                app._mcpsight_serves = tap
                if metrics_path:
                    ENDPOINT.add_to(app, metrics_path)
            return app

        return make_marked_app

    for maker in ("streamable_http_app", "sse_app", "http_app"):
        if hasattr(server, maker):
            setattr(server, maker, marking(getattr(server, maker)))
    _watch_starlette()
    stopping.guard_uvicorn()


@functools.cache
def _watch_starlette() -> None:
    call = Starlette.__call__

    @functools.wraps(call)
    async def watched_call(app: Starlette, scope: Scope, receive: Receive, send: Send) -> None:
        root_path = scope.get("root_path", "")  # Routing changes it.

        def send_and_note_refusal(message: Message) -> Awaitable[None]:
            if message.get("status") in AUTH_STATUSES:
                with harmless:
                    _note_refusal(app, scope, root_path, message["status"])
            return send(message)

        is_lifespan = scope["type"] == "lifespan"
        await call(
            app, scope, receive, functools.partial(_send_lifespan, app, send) if is_lifespan else send_and_note_refusal
        )

    Starlette.__call__ = watched_call  # type: ignore[assignment]


async def _send_lifespan(app: Starlette, send: Send, message: Message) -> None:
    with harmless:
        phase = message["type"]
        taps = set(_taps_in(app, set()))
        for tap in taps:
            if phase == "lifespan.startup.complete":
                tap.started_serving_http()
            else:
                tap.stopped_serving_http()
        # A serverless adapter starts and stops the app around each request, and some workers end with no `atexit`.
        # A worker waits for its helper to start, or another's scrape could miss its first calls.
        if taps and (phase.startswith("lifespan.shutdown") or supervisor_pid()):
            await written()
    await send(message)


def _note_refusal(app: Starlette, scope: Scope, root_path: str, status: int) -> None:
    if scope["type"] != "http" or _NOTED in scope:
        return
    headers = dict(scope["headers"])
    speaks_mcp = b"text/event-stream" in headers.get(b"accept", b"") or any(n.startswith(b"mcp-") for n in headers)
    tap = None
    for layer in _layers_on_the_way(app, {**scope, "root_path": root_path}):
        if speaks_mcp:
            tap = getattr(layer, "_mcpsight_serves", tap)
        if speaks_mcp or scope["method"] == "POST":
            tap = getattr(layer, "_mcpsight", tap)
    if isinstance(tap, Tap):
        scope[_NOTED] = True
        tap.request_turned_away(scope, headers, status)


def _layers(node: Any) -> Iterator[Any]:
    """An app or a route, and what it wraps: middleware, a session manager, and at last a low-level server."""
    for _ in range(_MOST_LAYERS):
        yield node
        if _is_lowlevel(node) or isinstance(node, Starlette):
            return
        if (node := _next_layer(node)) is None:
            return


def _next_layer(node: Any) -> Any:
    if not inspect.isfunction(node):
        inner = (getattr(node, name, None) for name in ("endpoint", "app", "session_manager", "__self__"))
        return next((layer for layer in inner if layer is not None), None)
    # A low-level server is usually served by a plain function, which names the server or its session manager.
    named = [node.__globals__.get(name) for name in node.__code__.co_names]
    with suppress(ValueError):  # A variable of the enclosing function has no value yet.
        named += [cell.cell_contents for cell in node.__closure__ or ()]
    return next((value for value in named if _is_lowlevel(value) or hasattr(type(value), "handle_request")), None)


def _is_lowlevel(node: object) -> bool:
    return hasattr(type(node), "create_initialization_options")


def _routes_of(layers: list[Any]) -> list[Any]:
    return next((layer.routes for layer in reversed(layers) if isinstance(getattr(layer, "routes", 0), list)), [])


def _layers_on_the_way(node: Any, scope: Scope) -> Iterator[Any]:
    yield from (layers := list(_layers(node)))
    for route in _routes_of(layers):
        match, more = route.matches(scope)
        if match is Match.FULL:
            yield from _layers_on_the_way(route, {**scope, **more})
            return


def _taps_in(node: Any, seen: set[int]) -> Iterator[Tap]:
    """`seen` is for an app that is mounted in itself."""
    seen.add(id(node))
    layers = list(_layers(node))
    marks = (getattr(layer, mark, None) for layer in layers for mark in ("_mcpsight", "_mcpsight_serves"))
    yield from (tap for tap in marks if isinstance(tap, Tap))
    for route in _routes_of(layers):
        if id(route) not in seen:
            yield from _taps_in(route, seen)
