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
from mcpsight.record.taps.inprocess.running import RUNNING, Connection, Running
from mcpsight.record.taps.inprocess.streams import CONVERSATION
from mcpsight.record.taps.inprocess.tap import Source, Tap, written
from mcpsight.record.taps.inprocess.tracing import join_current_span
from mcpsight.record.taps.worker import WORKER

_INTERNAL_ERROR = -32603

Next = Callable[[Any], Awaitable[Any]]


class Middleware:
    """Goes first."""

    def __init__(self, tap: Tap) -> None:
        self._tap = tap

    async def __call__(self, ctx: Any, call_next: Next) -> Any:
        running = exchange = None
        try:
            conversation = CONVERSATION.get()
            if conversation and conversation.tap is self._tap:
                running = conversation.running.get(ctx.request_id)  # The streams have copied it.
            else:
                running = exchange = self._begin(ctx)
        except Exception as fault:
            pass_over(fault)
        is_request = ctx.request_id is not None
        token = RUNNING.set(running)
        try:
            result = await call_next(ctx)
        except anyio.get_cancelled_exc_class():
            # In a session the reason follows: a cancel notification, or the session's end.
            if exchange and is_request and exchange.connection.expires:
                self._tap.cancel(exchange.connection, "client", ctx.request_id, exchange.key)
            raise
        except Exception as error:
            if running:
                running.raised(error)
            if exchange and is_request:
                await exchange.reply({"jsonrpc": "2.0", "id": ctx.request_id, "error": _on_the_wire(error)})
            raise
        finally:
            RUNNING.reset(token)
        if exchange and is_request:
            await exchange.reply({"jsonrpc": "2.0", "id": ctx.request_id, "result": result or {}})
        return result

    def _begin(self, ctx: Any) -> "_Exchange":
        tap, params = self._tap, dict(ctx.params or {})
        source = tap.source_of(ctx.request)
        exchange = _Exchange(tap, self._connection(ctx, source, params), ctx.method, params)
        message = {"jsonrpc": "2.0", "method": ctx.method, "params": params}
        if ctx.request_id is None:
            tap.copy(exchange.connection, "client", message, exchange.key, source)
        else:
            message["id"] = ctx.request_id
            tap.copy_request(exchange, message, source, exchange.key)
        # The public way to see what a handler sends came only with 2.4, and costs more than all the rest here.
        if channel := getattr(ctx.session, "_request_outbound", None):
            ctx.session._request_outbound = _Channel(channel, tap, exchange.connection, exchange)
        return exchange

    def _connection(self, ctx: Any, source: Source, params: Json) -> Connection:
        # No public name leads from a request to its connection, which alone knows when a session ends.
        sdk_connection = getattr(ctx.session, "_connection", None)
        if sdk_connection is None or sdk_connection.session_id is None:
            return self._tap.caller_connection(source, params)
        connection: Connection | None = sdk_connection.state.get("mcpsight")
        if connection is None:
            connection = sdk_connection.state["mcpsight"] = self._tap.session_connection(source)
            sdk_connection.exit_stack.callback(self._tap.close, connection)
            if sdk_connection.has_standalone_channel:
                sdk_connection.outbound = _Channel(sdk_connection.outbound, self._tap, connection)
        return connection


def write_start(ctx: Any, call_next: Next) -> Awaitable[Any]:
    """Goes last, inside the span that the SDK's middleware opens, so that a call's start has the span's trace id."""
    try:
        if ctx.request_id is not None and (running := RUNNING.get()):
            join_current_span(running)
            WORKER.write_through()
    except Exception as fault:
        pass_over(fault)
    return call_next(ctx)


class _Exchange(Running):
    """One incoming message, and all that is sent while it is handled, copied as it would be on the wire."""

    _questions = 0

    def __init__(self, tap: Tap, connection: Connection, method: object, params: Json) -> None:
        super().__init__(tap, connection, method, params)
        self.key = object()
        """Tells its request's id from the same id in another POST."""

    async def reply(self, message: Json) -> None:
        try:
            self.tap.copy_reply(self, message, self.key)
        except Exception as fault:
            pass_over(fault)
        if self.tap.must_write_before_replying:
            await written()

    def tell(self, method: str, params: Mapping[str, Any] | None) -> None:
        self._copy("server", {"method": method, "params": dict(params or {})})

    async def ask(self, method: str, params: Mapping[str, Any] | None, answering: Awaitable[Any]) -> Any:
        request_id = self._questions = self._questions + 1  # The SDK chooses the real id further down.
        self._copy("server", {"id": request_id, "method": method, "params": dict(params or {})})
        try:
            result = await answering
        except anyio.get_cancelled_exc_class():
            self.tap.cancel(self.connection, "server", request_id, self.key)
            raise
        except Exception as error:
            self._copy("client", {"id": request_id, "error": _on_the_wire(error)})
            raise
        self._copy("client", {"id": request_id, "result": result or {}})
        return result

    def _copy(self, sender: Sender, body: Json) -> None:
        with harmless:
            self.tap.copy(self.connection, sender, {"jsonrpc": "2.0", **body}, self.key)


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
        return _Exchange(self._tap, self._connection, None, {})


def _on_the_wire(error: Exception) -> Json:
    if isinstance(error, MCPError):
        return {"code": error.error.code, "message": error.error.message}
    if isinstance(error, ValidationError):
        return {"code": INVALID_PARAMS, "message": "Invalid request parameters"}
    return {"code": _INTERNAL_ERROR, "message": "Internal server error"}
