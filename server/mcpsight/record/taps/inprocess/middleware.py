"""The mcp 2.x middleware, which fastmcp 4 runs too."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import anyio
from mcp import MCPError
from pydantic import ValidationError

from mcpsight.events import Sender
from mcpsight.record.protocol.errors import INVALID_PARAMS
from mcpsight.record.protocol.messages import Json
from mcpsight.record.taps.harmless import harmless, pass_over
from mcpsight.record.taps.inprocess.notes import Connection
from mcpsight.record.taps.inprocess.running import RUNNING, Running
from mcpsight.record.taps.inprocess.streams import CONVERSATION
from mcpsight.record.taps.inprocess.tap import Headers, Tap, headers_of, written

_INTERNAL_ERROR = -32603


class Middleware:
    def __init__(self, tap: Tap) -> None:
        self._tap = tap

    async def __call__(self, ctx: Any, call_next: Callable[[Any], Awaitable[Any]]) -> Any:
        running = None
        try:
            conversation = CONVERSATION.get()
            if conversation and conversation.tap is self._tap:
                running = conversation.running.get(ctx.request_id)  # The streams have it on record.
            else:
                running = self._begin(ctx)
        except Exception as fault:
            pass_over(fault)
        token = RUNNING.set(running)
        try:
            if type(running) is _Exchange and ctx.request_id is not None:
                return await running.answered("client", ctx.request_id, call_next(ctx))
            return await call_next(ctx)
        except Exception as error:
            if type(running) is Running:
                running.raised(error)
            raise
        finally:
            RUNNING.reset(token)

    def _begin(self, ctx: Any) -> "_Exchange":
        headers, params = headers_of(ctx.request), dict(ctx.params or {})
        exchange = _Exchange(self._tap, self._connection(ctx, headers, params), params)
        message = {"jsonrpc": "2.0", "method": ctx.method, "params": params}
        if ctx.request_id is not None:
            message["id"] = ctx.request_id
        self._tap.copy(
            exchange.connection, "client", message, exchange.number, exchange.number, headers.get(b"traceparent")
        )
        # The public way to see what a handler sends came only with 2.4, and costs more than all the rest here.
        if channel := getattr(ctx.session, "_request_outbound", None):
            ctx.session._request_outbound = _Channel(channel, self._tap, exchange.connection, exchange)
        return exchange

    def _connection(self, ctx: Any, headers: Headers, params: Json) -> Connection:
        # No public name leads from a request to its connection, which alone knows when a session ends.
        sdk_connection = getattr(ctx.session, "_connection", None)
        if sdk_connection is None or sdk_connection.session_id is None:
            return self._tap.caller_connection(ctx.request, headers, params)
        connection: Connection | None = sdk_connection.state.get("mcpsight")
        if connection is None:
            connection = sdk_connection.state["mcpsight"] = self._tap.session_connection(ctx.request, headers)
            sdk_connection.exit_stack.callback(self._tap.close, connection)
            if sdk_connection.has_standalone_channel:
                sdk_connection.outbound = _Channel(sdk_connection.outbound, self._tap, connection)
        return connection


class _Exchange(Running):
    """One incoming message, and all that is sent while it is handled, written out as on the wire."""

    def __init__(self, tap: Tap, connection: Connection, params: Json) -> None:
        super().__init__(tap, connection, params)
        self._questions = 0

    def tell(self, method: str, params: Mapping[str, Any] | None) -> None:
        self._copy("server", {"method": method, "params": dict(params or {})})

    async def ask(self, method: str, params: Mapping[str, Any] | None, answering: Awaitable[Any]) -> Any:
        self._questions += 1  # The SDK chooses the real id further down.
        self._copy("server", {"id": self._questions, "method": method, "params": dict(params or {})})
        return await self.answered("server", self._questions, answering)

    async def answered(self, asker: Sender, request_id: Any, answering: Awaitable[Any]) -> Any:
        answerer: Sender = "server" if asker == "client" else "client"
        try:
            result = await answering
        except anyio.get_cancelled_exc_class():
            # In a session the reason follows: a cancel notification, or the session's end.
            if self.connection.expires or asker == "server":
                self.tap.cancel(self.connection, asker, request_id, self.number)
            raise
        except Exception as error:
            if asker == "client":
                self.raised(error)
            self._copy(answerer, {"id": request_id, "error": _on_the_wire(error)})
            if self.tap.must_write_before_replying:
                await written()
            raise
        self._copy(answerer, {"id": request_id, "result": result or {}})
        if self.tap.must_write_before_replying:
            await written()
        return result

    def _copy(self, sender: Sender, body: Json) -> None:
        body["jsonrpc"] = "2.0"
        self.tap.copy(self.connection, sender, body, self.number)


class _Channel:
    """Stands in for a way to the client: a request's own, or with no exchange, the one that a session shares."""

    def __init__(self, channel: Any, tap: Tap, connection: Connection, exchange: _Exchange | None = None) -> None:
        self._channel, self._tap, self._connection, self._exchange = channel, tap, connection, exchange

    def __getattr__(self, name: str) -> Any:
        return getattr(self._channel, name)

    async def notify(self, method: str, params: Any, *args: Any, **kwargs: Any) -> Any:
        with harmless:
            self._sender().tell(method, params)
        return await self._channel.notify(method, params, *args, **kwargs)

    async def progress(self, *args: Any, **kwargs: Any) -> Any:
        with harmless:
            exchange = self._sender()
            if (token := (exchange.params.get("_meta") or {}).get("progressToken")) is not None:
                exchange.tell("notifications/progress", {"progressToken": token})
        return await self._channel.progress(*args, **kwargs)

    async def send_raw_request(self, method: str, params: Any, *args: Any, **kwargs: Any) -> Any:
        return await self._sender().ask(method, params, self._channel.send_raw_request(method, params, *args, **kwargs))

    def _sender(self) -> _Exchange:
        running = self._exchange or RUNNING.get()
        if isinstance(running, _Exchange) and running.connection is self._connection:
            return running
        return _Exchange(self._tap, self._connection, {})


def _on_the_wire(error: Exception) -> Json:
    if isinstance(error, MCPError):
        return {"code": error.error.code, "message": error.error.message}
    if isinstance(error, ValidationError):
        return {"code": INVALID_PARAMS, "message": "Invalid request parameters"}
    return {"code": _INTERNAL_ERROR, "message": "Internal server error"}
