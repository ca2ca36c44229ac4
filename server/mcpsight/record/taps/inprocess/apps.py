"""Sees an HTTP app start and stop, and its requests arrive.

These belong to the outermost app, which is often a FastAPI that we are never shown. So the hook is on Starlette itself.
"""

import functools
from typing import Any

from starlette.applications import Starlette
from starlette.types import Message, Receive, Scope, Send

from mcpsight.record.taps.harmless import harmless
from mcpsight.record.taps.inprocess.arrivals import Arrival
from mcpsight.record.taps.inprocess.metrics_endpoint import ENDPOINT
from mcpsight.record.taps.inprocess.routes import taps_in
from mcpsight.record.taps.inprocess.tap import ARRIVAL, Tap, written
from mcpsight.record.taps.worker import WORKER


def attach(tap: Tap, server: Any, metrics_path: str | None) -> None:
    def marking(make_app: Any) -> Any:
        @functools.wraps(make_app)
        def make_marked_app(*args: Any, **kwargs: Any) -> Any:
            app = make_app(*args, **kwargs)
            mark(app, tap, metrics_path)
            return app

        return make_marked_app

    for maker in ("streamable_http_app", "sse_app", "http_app"):
        if hasattr(server, maker):
            setattr(server, maker, marking(getattr(server, maker)))
    _watch_starlette()
    _watch_uvicorn()


def mark(app: Any, tap: Tap, metrics_path: str | None) -> None:
    with harmless:
        app._mcpsight_serves = tap
        if metrics_path:
            ENDPOINT.add_to(app, metrics_path, tap.settings)


@functools.cache
def _watch_starlette() -> None:
    call = Starlette.__call__

    @functools.wraps(call)
    async def watched_call(app: Starlette, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await call(app, scope, receive, functools.partial(_send_lifespan, app, send))
        elif scope["type"] != "http" or ARRIVAL in scope:
            await call(app, scope, receive, send)
        else:
            arrival = scope[ARRIVAL] = Arrival(app, scope, send)
            try:
                await call(app, scope, receive, arrival.send)
            finally:
                arrival.end()
                scope.pop(ARRIVAL, None)

    Starlette.__call__ = watched_call  # type: ignore[assignment]


async def _send_lifespan(app: Starlette, send: Send, message: Message) -> None:
    with harmless:
        phase, taps = message["type"], taps_in(app)
        for tap in taps:
            if phase == "lifespan.startup.complete":
                tap.started_serving_http()
            else:
                tap.recording.stop_heartbeat()
                tap.recording.submit(tap.recording.share_metrics)
        # A serverless adapter starts and stops the app around each request, and some workers end with no `atexit`.
        if taps and phase.startswith("lifespan.shutdown"):
            await written()
    await send(message)


@functools.cache
def _watch_uvicorn() -> None:
    import uvicorn

    shutdown = uvicorn.Server.shutdown

    @functools.wraps(shutdown)
    async def watched_shutdown(server: uvicorn.Server, *args: Any, **kwargs: Any) -> None:
        # It takes no connection from here on, though an open stream may keep it from ending for good.
        with harmless:
            for tap in taps_in(server.config.loaded_app):
                tap.recording.stop_heartbeat()
        await shutdown(server, *args, **kwargs)
        if getattr(server, "_captured_signals", None):  # uvicorn will now raise the signal again, which skips `atexit`.
            WORKER.finish()

    uvicorn.Server.shutdown = watched_shutdown  # type: ignore[assignment]
