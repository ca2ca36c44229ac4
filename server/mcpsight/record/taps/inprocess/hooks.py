"""Knows where each SDK lets us in."""

import functools
import sys
from typing import Any

from mcpsight.record.taps.inprocess import streams
from mcpsight.record.taps.inprocess.link import RUNNING, Running
from mcpsight.record.taps.inprocess.tap import Tap


def lowlevel_of(server: object) -> Any:
    lowlevel: Any = getattr(server, "_lowlevel_server", None) or getattr(server, "_mcp_server", server)
    if isinstance(lowlevel, type) or not hasattr(lowlevel, "create_initialization_options"):
        raise TypeError(
            f"mcpsight.instrument() needs an MCPServer, a FastMCP or a low-level Server, and got a "
            f"{type(server).__name__}. Any other server can be recorded with `mcpsight wrap`."
        )
    return lowlevel


def attach(tap: Tap, server: Any) -> None:
    lowlevel = lowlevel_of(server)
    streams.attach(tap, lowlevel)
    if not hasattr(lowlevel, "middleware"):
        _see_exceptions_of_1x(lowlevel)
        return
    from mcpsight.record.taps.inprocess.middleware import Middleware

    lowlevel.middleware.insert(0, Middleware(tap))
    if server is not lowlevel:
        _see_exceptions_of_2x(server)


def running_request() -> Running | None:
    """The request that this code runs for."""
    if running := RUNNING.get():
        return running
    conversation = streams.CONVERSATION.get()
    current = getattr(sys.modules.get("mcp.server.lowlevel.server"), "request_ctx", None)  # mcp 1.x
    context = current.get(None) if current else None
    return conversation.running.get(context.request_id) if conversation and context else None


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
