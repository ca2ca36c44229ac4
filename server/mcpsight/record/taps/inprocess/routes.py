"""Finds the instrumented servers in a Starlette app, however they are mounted and wrapped."""

import inspect
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from starlette.applications import Starlette
from starlette.routing import Match
from starlette.types import Scope

from mcpsight.record.taps.inprocess.tap import Tap

_MOST_LAYERS = 20


def tap_behind(app: Starlette, scope: Scope, speaks_mcp: bool) -> Tap | None:
    """Of the server that this request is for. A low-level server has `_mcpsight`, and an app `_mcpsight_serves`."""
    tap = None
    for layer in _layers_on_the_way(app, scope):
        if speaks_mcp:
            tap = getattr(layer, "_mcpsight_serves", tap)
        if speaks_mcp or scope["method"] == "POST":
            tap = getattr(layer, "_mcpsight", tap)
    return tap if isinstance(tap, Tap) else None


def taps_in(app: Any) -> set[Tap]:
    return set(_taps_in(app, set()))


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
