"""The request that a piece of the server's code runs for."""

import sys
from contextvars import Context, ContextVar, copy_context
from typing import Any

from mcpsight.record.protocol.calls import LiveCall, Raised
from mcpsight.record.protocol.framing import Frame
from mcpsight.record.taps.harmless import pass_over
from mcpsight.record.taps.inprocess.exceptions import raised_by
from mcpsight.record.taps.threaded import Link
from mcpsight.record.taps.worker import WORKER
from mcpsight.record.taps.wrapped import Wrapper


class Connection(Link):
    def __init__(
        self, transport: str, key: str | None = None, via: bytes = b"", wrapper: Wrapper | None = None
    ) -> None:
        super().__init__(transport, key)
        self.via = via
        """The `Via` header of the request that began it."""
        self.wrapper = wrapper
        """The `mcpsight wrap` that is recording it already."""
        self.is_mounted = False
        self.is_greeted = False
        """For a mounted server, which sees no handshake: whether one was recorded in its place."""
        self.ids_are_recorded = True
        """False where another tap writes the calls, under ids that this tap cannot know."""


class Running:
    """A request that the server is handling."""

    call: LiveCall | None = None
    """Set on the worker's thread, if the request is a tool call."""
    frame: Frame | None = None
    """Set there for any other request, so that its log records can be masked against it."""
    trace_id: str | None = None
    """Of the server's own span for it."""
    exception: Raised | None = None

    def __init__(self, tap: Any, connection: Connection, method: object, params: Any) -> None:
        """`tap` tells apart the servers of one process."""
        self.tap, self.connection, self.params = tap, connection, params
        self.is_call = method == "tools/call"

    def raised(self, error: BaseException) -> None:
        try:
            self.exception = raised_by(error)
        except Exception as fault:
            pass_over(fault)


RUNNING: ContextVar[Running | None] = ContextVar("mcpsight_running", default=None)
OPEN_REQUESTS: ContextVar[dict[Any, Running] | None] = ContextVar("mcpsight_open_requests", default=None)
"""Those of the `Server.run` that the code runs under, by id."""


def running_request(context: Context | None = None) -> Running | None:
    """In the current context, or in that of another task or thread."""
    context = copy_context() if context is None else context
    if running := context.get(RUNNING):
        return running
    # mcp 1.x has no middleware in which to set RUNNING, but has a variable of its own.
    variable = getattr(sys.modules.get("mcp.server.lowlevel.server"), "request_ctx", None)
    request, requests = context.get(variable) if variable else None, context.get(OPEN_REQUESTS)
    return requests.get(request.request_id) if requests and request else None


def ids_of_running_call() -> dict[str, str | None]:
    running = running_request()
    if running is None or not running.is_call:
        return {}
    if running.call is None and running.frame is None:  # In a burst, the request is still in the queue.
        WORKER.wait_until_read()
    if (call := running.call) is None:
        return {}
    if not running.connection.ids_are_recorded:
        return {"tool_name": call.tool_name}
    return {"span_id": call.ids.span_id, "trace_id": running.trace_id or call.ids.trace_id, "tool_name": call.tool_name}
