"""Knows where each SDK lets us in."""

import functools
import sys
from typing import Any

from mcpsight.record.taps.inprocess import streams
from mcpsight.record.taps.inprocess.mounted import MountedMiddleware
from mcpsight.record.taps.inprocess.running import RUNNING
from mcpsight.record.taps.inprocess.tap import Tap


def lowlevel_of(server: object) -> Any:
    return getattr(server, "_lowlevel_server", None) or getattr(server, "_mcp_server", server)


def attach(tap: Tap, server: Any) -> None:
    """What records the calls comes first, so that a hook which is missing costs only what follows it."""
    lowlevel = lowlevel_of(server)
    streams.attach(tap, lowlevel)
    if is_1x := hasattr(lowlevel, "request_handlers"):
        _see_exceptions_of_1x(lowlevel)
    else:
        from mcpsight.record.taps.inprocess.middleware import Middleware

        lowlevel.middleware.insert(0, Middleware(tap))
    if hasattr(server, "mount") and hasattr(server, "add_middleware"):
        server.middleware.insert(0, MountedMiddleware(tap, lowlevel.version))
    if server is not lowlevel and not is_1x:
        _see_exceptions_of_2x(server)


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
        if (error := sys.exception()) and (running := streams.running_request()):
            running.raised(error)
        return make_error_result(*args, **kwargs)

    lowlevel._make_error_result = watched_make_error_result
