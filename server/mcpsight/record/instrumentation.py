"""`mcpsight.instrument`: records a Python server from inside."""

import functools
import os
from typing import Any, TypeVar

from prometheus_client import start_http_server
from prometheus_client.exposition import choose_encoder
from starlette.requests import Request
from starlette.responses import Response

from mcpsight import settings
from mcpsight.record.metrics import Metrics
from mcpsight.record.stderr import warn, warn_and_use_default
from mcpsight.record.taps.inprocess import hooks
from mcpsight.record.taps.inprocess.tap import Tap

Server = TypeVar("Server")

_metrics = Metrics()


def instrument(
    server: Server,
    *,
    name: str | None = None,
    logs: bool = False,
    metrics_path: str | None = "/metrics",
    metrics_port: int | None = None,
    metrics_host: str = "127.0.0.1",
    home: str | os.PathLike[str] | None = None,
    **options: object,
) -> Server:
    """Record every call to an `MCPServer`, a `FastMCP` or a low-level `Server`. Call it before the server runs.

    name: the server's name in the recordings. Default: its own.
    logs: also record its `logging` records, masked, each joined to the call that was running.
    metrics_path: where its HTTP app serves Prometheus metrics, or None for nowhere.
    metrics_port, metrics_host: also serve them on a port of their own, as a stdio server must.
    home, options: settings such as `capture="arguments"` or `hung_after="2m"`. They count as flags.
    """
    lowlevel = hooks.lowlevel_of(server)
    if unknown := options.keys() - settings.OPTIONS.keys():
        raise TypeError(f"mcpsight.instrument() has no option {min(unknown)!r}. See help(mcpsight.instrument).")
    if hasattr(lowlevel, "_mcpsight"):
        return server
    chosen = settings.load({"home": home, **options}, warn_and_use_default)
    lowlevel._mcpsight = tap = Tap(name or lowlevel.name, chosen, _metrics.observe)
    hooks.attach(tap, server)
    if logs:
        from mcpsight.record.taps.inprocess import logs as log_records

        log_records.attach(tap)
    if metrics_path:
        _add_route(server, metrics_path)
    if metrics_port is not None:
        try:
            start_http_server(metrics_port, metrics_host, _metrics.registry)
        except OSError as error:
            # A client may start a second copy of a stdio server, which must still work.
            warn(f"cannot serve metrics on port {metrics_port}: {error.strerror}. Calls are still recorded.")
    return server


async def _serve_metrics(request: Request) -> Response:
    encode, content_type = choose_encoder(request.headers.get("accept", ""))
    return Response(encode(_metrics.registry), headers={"Content-Type": content_type})


def _add_route(server: Any, path: str) -> None:
    """Adds it last to each app that the server makes, so that a route of the server's own wins."""

    def with_route(make_app: Any) -> Any:
        @functools.wraps(make_app)
        def make_app_with_route(*args: Any, **kwargs: Any) -> Any:
            app = make_app(*args, **kwargs)
            app.add_route(path, _serve_metrics, methods=["GET"])
            return app

        return make_app_with_route

    for maker in ("streamable_http_app", "sse_app", "http_app"):
        if hasattr(server, maker):
            setattr(server, maker, with_route(getattr(server, maker)))
