"""Knows where each SDK lets us in."""

import functools
import sys
from typing import Any

from mcpsight.record.taps.harmless import harmless
from mcpsight.record.taps.inprocess import apps, streams
from mcpsight.record.taps.inprocess.running import RUNNING, running_request
from mcpsight.record.taps.inprocess.tap import Tap


def lowlevel_of(server: Any) -> Any:
    if _is_fastapi_mcp(server):
        return server.server
    return getattr(server, "_lowlevel_server", None) or getattr(server, "_mcp_server", server)


def attach(tap: Tap, server: Any, metrics_path: str | None) -> None:
    """What records the calls comes first, so that a hook which is missing costs only what follows it."""
    lowlevel = lowlevel_of(server)
    is_1x = _attach_to_lowlevel(tap, lowlevel)
    if hasattr(server, "mount") and hasattr(server, "add_middleware"):
        from mcpsight.record.taps.inprocess.mounted import MountedMiddleware

        server.middleware.insert(0, MountedMiddleware(tap, lowlevel.version))
    if server is not lowlevel and not is_1x:
        _see_exceptions_of_2x(server)
    apps.attach(tap, server, metrics_path)
    if "fastapi_mcp" in sys.modules:
        _follow_setup_server()
    if _is_fastapi_mcp(server):
        apps.mark(server.fastapi, tap, metrics_path)
        # A transport keeps the server that it was mounted with, whatever `setup_server` makes later.
        if (mounted := getattr(server._http_transport, "mcp_server", lowlevel)) and not hasattr(mounted, "_mcpsight"):
            _attach_to_lowlevel(tap, mounted)


def _attach_to_lowlevel(tap: Tap, lowlevel: Any) -> bool:
    """True for mcp 1.x."""
    lowlevel._mcpsight, is_1x = tap, hasattr(lowlevel, "request_handlers")
    streams.attach(tap, lowlevel, is_1x)
    if is_1x:
        _see_exceptions_of_1x(lowlevel)
    else:
        from mcpsight.record.taps.inprocess.middleware import Middleware, write_start

        lowlevel.middleware.insert(0, Middleware(tap))
        lowlevel.middleware.append(write_start)
    return is_1x


def _is_fastapi_mcp(server: object) -> bool:
    return hasattr(server, "setup_server") and hasattr(server, "fastapi")


@functools.cache
def _follow_setup_server() -> None:
    """fastapi-mcp makes a new low-level server each time that it reads the app's routes."""
    kind = sys.modules["fastapi_mcp"].FastApiMCP
    setup_server = kind.setup_server

    @functools.wraps(setup_server)
    def watched_setup_server(self: Any, *args: Any, **kwargs: Any) -> Any:
        tap = getattr(getattr(self, "server", None), "_mcpsight", None)
        result = setup_server(self, *args, **kwargs)
        if tap:
            with harmless:
                _attach_to_lowlevel(tap, self.server)
        return result

    kind.setup_server = watched_setup_server


def _see_exceptions_of_2x(server: Any) -> None:
    """A high-level server turns a tool's exception into a result before any middleware sees it."""
    call_tool = server.call_tool

    @functools.wraps(call_tool)
    async def watched_call_tool(*args: Any, **kwargs: Any) -> Any:
        running = RUNNING.get()
        try:
            return await call_tool(*args, **kwargs)
        except Exception as error:
            # A tool may call another and handle its failure.
            if running and (args[0] if args else kwargs.get("name")) == running.params.get("name"):
                running.raised(error)
            raise

    server.call_tool = watched_call_tool


def _see_exceptions_of_1x(lowlevel: Any) -> None:
    """Every kind of 1.x server calls this while it handles a tool's exception."""
    make_error_result = lowlevel._make_error_result

    def watched_make_error_result(*args: Any, **kwargs: Any) -> Any:
        if (error := sys.exception()) and (running := running_request()):
            running.raised(error)
        return make_error_result(*args, **kwargs)

    lowlevel._make_error_result = watched_make_error_result
