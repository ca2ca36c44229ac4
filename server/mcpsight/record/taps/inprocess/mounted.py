"""Records the tools of a fastmcp server that is mounted in a parent which is not instrumented.

No message reaches such a server. Its parent calls it, and only its own middleware runs, so the messages are made here.
"""

from collections.abc import Awaitable, Callable
from functools import cache, wraps
from itertools import count
from typing import Any

import anyio
import msgspec

from mcpsight.events import Moment
from mcpsight.record.protocol.calls import LiveCall
from mcpsight.record.protocol.identity import revision_of
from mcpsight.record.protocol.messages import Json
from mcpsight.record.taps.harmless import harmless
from mcpsight.record.taps.inprocess import tracing
from mcpsight.record.taps.inprocess.running import RUNNING, Connection, Running, running_request
from mcpsight.record.taps.inprocess.tap import Source, Tap, encode, written
from mcpsight.record.taps.worker import WORKER

Next = Callable[[Any], Awaitable[Any]]


class _MountedCall(Running):
    def change(self, step: Callable[..., None], *arguments: object) -> None:
        """Runs a method of its `LiveCall` on the worker's thread."""
        self.tap.recording.submit(lambda: step(self.call, *arguments) if self.call else None)


@cache
def _watch_context() -> None:
    """A tool's progress and questions go out through the parent. Unseen, they would leave its call looking hung."""
    from fastmcp import Context

    watchers = dict.fromkeys(["elicit", "sample", "list_roots"], _watching_a_question)
    for name, watching in (watchers | {"report_progress": _watching_progress}).items():
        if method := getattr(Context, name, None):
            setattr(Context, name, wraps(method)(watching(method)))


def _watching_progress(report: Callable[..., Awaitable[Any]]) -> Callable[..., Awaitable[Any]]:
    async def watched(*args: Any, **kwargs: Any) -> Any:
        if isinstance(running := RUNNING.get(), _MountedCall):
            running.change(LiveCall.progressed, Moment.now())
        return await report(*args, **kwargs)

    return watched


def _watching_a_question(ask: Callable[..., Awaitable[Any]]) -> Callable[..., Awaitable[Any]]:
    async def watched(*args: Any, **kwargs: Any) -> Any:
        if not isinstance(running := RUNNING.get(), _MountedCall):
            return await ask(*args, **kwargs)
        running.change(LiveCall.wait)
        try:
            answer = await ask(*args, **kwargs)
        finally:
            running.change(LiveCall.resume, Moment.now())
        with harmless:
            running.change(LiveCall.hide, msgspec.json.decode(encode(getattr(answer, "data", None))))
        return answer

    return watched


class MountedMiddleware:
    def __init__(self, tap: Tap, version: str | None) -> None:
        self._tap, self._version = tap, version
        self._stdio: Connection | None = None
        self._listed = b""
        self._numbers = count(1)

    def __call__(self, context: Any, call_next: Next) -> Awaitable[Any]:
        with harmless:
            if context.method in ("tools/call", "tools/list") and running_request() is None:
                request = _request_of(context)
                if request is not None:
                    record = self._call if context.method == "tools/call" else self._list
                    source = self._tap.source_of(request.request)
                    return record(context, call_next, request, source, self._connection(request, source))
        return call_next(context)

    async def _call(self, context: Any, call_next: Next, request: Any, source: Source, connection: Connection) -> Any:
        running, key, request_id = None, object(), request.request_id
        with harmless:
            params = {"name": context.message.name, "arguments": context.message.arguments, "_meta": _meta(request)}
            running = _MountedCall(self._tap, connection, "tools/call", params)
            message = {"jsonrpc": "2.0", "id": request_id, "method": "tools/call", "params": params}
            self._tap.copy_request(running, message, source, key)
            tracing.join_current_span(running)
            WORKER.write_through()
            _watch_context()
        token = RUNNING.set(running)
        try:
            result = await call_next(context)
        except anyio.get_cancelled_exc_class():
            self._tap.cancel(connection, "client", request_id, key)
            raise
        except Exception as error:
            if running:
                running.raised(error)
            await self._reply(running, request_id, key, error)
            raise
        finally:
            RUNNING.reset(token)
        await self._reply(running, request_id, key, result)
        return result

    async def _reply(self, running: Running | None, request_id: Any, key: object, outcome: Any) -> None:
        with harmless:
            if running:
                self._tap.copy_reply(running, {"jsonrpc": "2.0", "id": request_id, "result": _as_result(outcome)}, key)
        if self._tap.must_write_before_replying:
            await written()

    async def _list(self, context: Any, call_next: Next, _: Any, source: Source, connection: Connection) -> Any:
        tools = await call_next(context)
        with harmless:
            listing = {"tools": [tool.to_mcp_tool() for tool in tools]}
            # A parent server also lists tools when no client has asked, so only a changed list is recorded.
            if (encoded := encode(listing)) != self._listed:
                self._listed = encoded
                self._exchange(connection, "tools/list", {}, listing, source)
        return tools

    def _connection(self, request: Any, source: Source) -> Connection:
        if request.request is None:
            connection = self._stdio = self._stdio or self._tap.stream_connection()
            connection.is_mounted = True
        else:
            connection = self._tap.caller_connection(source, {"_meta": _meta(request)})
        if (
            not connection.is_greeted
            and not revision_of({"_meta": _meta(request)})
            and (hello := request.session.client_params)
        ):
            connection.is_greeted = True
            hello = hello.model_dump(by_alias=True, mode="json")
            answer = {"protocolVersion": hello["protocolVersion"], "serverInfo": {"version": self._version}}
            self._exchange(
                connection, "initialize", hello, answer | {"capabilities": {"tools": {"listChanged": True}}}, source
            )
        return connection

    def _exchange(self, connection: Connection, method: str, params: Json, result: Json, source: Source) -> None:
        key, envelope = object(), {"jsonrpc": "2.0", "id": f"mounted-{next(self._numbers)}"}
        self._tap.copy(connection, "client", envelope | {"method": method, "params": params}, key, source)
        self._tap.copy(connection, "server", envelope | {"result": result}, key)


def _request_of(context: Any) -> Any:
    """The client's request to the parent. None where the server's own code calls a tool, outside any request."""
    try:
        return context.fastmcp_context.request_context
    except (AttributeError, LookupError, ValueError):
        return None


def _meta(request: Any) -> Any:
    meta = request.meta
    return meta.model_dump(by_alias=True, exclude_none=True) if hasattr(meta, "model_dump") else meta or {}


def _as_result(outcome: Any) -> Any:
    if isinstance(outcome, Exception):
        return {"content": [{"type": "text", "text": str(outcome)}], "isError": True}
    if question := getattr(outcome, "input_required", None):
        return question
    if not hasattr(outcome, "content"):
        return outcome
    result = {"content": outcome.content, "isError": getattr(outcome, "is_error", False)}
    structured = getattr(outcome, "structured_content", None)
    return result if structured is None else result | {"structuredContent": structured}
