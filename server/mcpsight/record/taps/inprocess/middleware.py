"""The mcp 2.x middleware, which fastmcp 4 runs too."""

from collections.abc import Awaitable, Callable
from typing import Any

import anyio
from mcp import MCPError
from mcp.server import OutgoingMiddleware
from pydantic import ValidationError

from mcpsight.events import Sender
from mcpsight.record.protocol.errors import INVALID_PARAMS
from mcpsight.record.protocol.messages import Json
from mcpsight.record.taps.harmless import harmless
from mcpsight.record.taps.inprocess.link import RUNNING, Running
from mcpsight.record.taps.inprocess.streams import CONVERSATION
from mcpsight.record.taps.inprocess.tap import Tap
from mcpsight.record.taps.threaded import Link

Next = Callable[[Any], Awaitable[Any]]

_INTERNAL_ERROR = -32603


class Middleware:
    def __init__(self, tap: Tap) -> None:
        self._tap = tap

    async def __call__(self, ctx: Any, call_next: Next) -> Any:
        running = exchange = None
        with harmless:
            conversation = CONVERSATION.get()
            if conversation and conversation.tap is self._tap:
                running = conversation.running.get(ctx.request_id)  # The streams have it on record.
            else:
                exchange = _Exchange(self._tap, self._link(ctx), ctx)
                running = exchange.running
        token = RUNNING.set(running)
        try:
            if exchange is None or ctx.request_id is None:
                return await call_next(ctx)
            handling = OutgoingMiddleware(exchange.outgoing)(ctx, call_next)
            return await exchange.answered("client", ctx.request_id, handling)
        except Exception as error:
            if running and exchange is None:
                running.raised(error)
            raise
        finally:
            RUNNING.reset(token)

    def _link(self, ctx: Any) -> Link:
        # No public name leads from a request to its connection, which alone knows when a session ends.
        connection = getattr(ctx.session, "_connection", None)
        if connection is None or connection.session_id is None:
            return self._tap.caller_link(ctx.request, ctx.params or {})
        if "mcpsight" not in connection.state:
            connection.state["mcpsight"] = Link("http")
            connection.exit_stack.callback(self._tap.close, connection.state["mcpsight"])
        link: Link = connection.state["mcpsight"]
        return link


class _Exchange:
    """One incoming message, and all that is sent while it is handled, written out as on the wire."""

    def __init__(self, tap: Tap, link: Link, ctx: Any) -> None:
        self._tap, self._link = tap, link
        self._key = object()
        self._questions = 0
        params = dict(ctx.params or {})
        self.running = Running(tap, link, params)
        message = {"jsonrpc": "2.0", "method": ctx.method, "params": params}
        if ctx.request_id is not None:
            message["id"] = ctx.request_id
        tap.copy(link, "client", message, self._key, self.running, ctx.request)

    async def outgoing(self, message: Any, send: Next) -> Any:
        body = {"method": message.method, "params": dict(message.params)}
        if message.is_notification:
            self._copy("server", body)
            return await send(message)
        self._questions += 1  # The SDK chooses the real id further down.
        self._copy("server", body | {"id": self._questions})
        return await self.answered("server", self._questions, send(message))

    async def answered(self, asker: Sender, request_id: Any, answering: Awaitable[Any]) -> Any:
        answerer: Sender = "server" if asker == "client" else "client"
        try:
            result = await answering
        except anyio.get_cancelled_exc_class():
            # In a session the reason follows: a cancel notification, or the session's end.
            if self._link.expires or asker == "server":
                self._tap.cancel(self._link, asker, request_id, self._key)
            raise
        except Exception as error:
            if asker == "client":
                self.running.raised(error)
            self._copy(answerer, {"id": request_id, "error": _on_the_wire(error)})
            raise
        self._copy(answerer, {"id": request_id, "result": result or {}})
        return result

    def _copy(self, sender: Sender, body: Json) -> None:
        self._tap.copy(self._link, sender, {"jsonrpc": "2.0", **body}, self._key)


def _on_the_wire(error: Exception) -> Json:
    if isinstance(error, MCPError):
        return {"code": error.error.code, "message": error.error.message}
    if isinstance(error, ValidationError):
        return {"code": INVALID_PARAMS, "message": "Invalid request parameters"}
    return {"code": _INTERNAL_ERROR, "message": "Internal server error"}
