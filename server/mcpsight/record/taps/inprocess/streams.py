"""Copies the messages that pass through the low-level `Server.run`, in mcp 1.x and 2.x alike."""

import functools
import sys
import traceback
from contextvars import Context, ContextVar, copy_context
from typing import Any, Self

import anyio

from mcpsight.record.protocol.messages import Json, object_at
from mcpsight.record.protocol.observer import Exit
from mcpsight.record.taps.harmless import pass_over
from mcpsight.record.taps.inprocess.notes import Connection, new_number, valid
from mcpsight.record.taps.inprocess.running import RUNNING, Running
from mcpsight.record.taps.inprocess.tap import Tap, headers_of, written

_MAX_RUNNING = 10_000


class Conversation:
    def __init__(self, tap: Tap, stateless: bool) -> None:
        self.tap = tap
        self.running: dict[Any, Running] = {}
        self._connection: Connection | None = None
        # A stateless 1.x server is run anew for each request.
        self._exchange = new_number() if stateless else None

    def incoming(self, item: Any) -> None:
        if isinstance(item, Exception):
            return
        message, http_request = _as_json(item), getattr(item.metadata, "request_context", None)
        params, headers = object_at(message, "params"), headers_of(http_request)
        if self._connection is None and self._exchange:
            self._connection = self.tap.caller_connection(http_request, headers, params)
        elif self._connection is None:
            self._connection = (
                self.tap.stream_connection()
                if http_request is None
                else self.tap.session_connection(http_request, headers)
            )
        request = None
        if "method" in message and "id" in message:
            running = self.running[message["id"]] = Running(self.tap, self._connection, params)
            request = running.number
            if len(self.running) > _MAX_RUNNING:  # A cancelled request may never be answered.
                del self.running[next(iter(self.running))]
        self.tap.copy(self._connection, "client", message, self._exchange, request, headers.get(b"traceparent"))

    def outgoing(self, item: Any) -> None:
        message = _as_json(item)
        if "method" not in message:
            self.running.pop(message.get("id"), None)
        if self._connection:
            self.tap.copy(self._connection, "server", message, self._exchange)

    def input_ended(self) -> None:
        if self._connection and not self._exchange:
            self.tap.client_left(self._connection)

    def ended(self, failure: Exit | None) -> None:
        if self._connection and self._exchange:
            for request_id in self.running:
                self.tap.cancel(self._connection, "client", request_id, self._exchange)
        elif self._connection:
            self.tap.close(self._connection, failure)


CONVERSATION: ContextVar[Conversation | None] = ContextVar("mcpsight_conversation", default=None)


def running_request() -> Running | None:
    """The request that this code runs for."""
    if running := RUNNING.get():
        return running
    conversation = CONVERSATION.get()
    current = getattr(sys.modules.get("mcp.server.lowlevel.server"), "request_ctx", None)  # mcp 1.x
    context = current.get(None) if current else None
    return conversation.running.get(context.request_id) if conversation and context else None


def _as_json(item: Any) -> Json:
    """The envelope's fields hold plain JSON already, and `model_dump` would copy it all. 1.x has it under `root`."""
    fields: Json = vars(item.message)
    if "root" in fields:
        fields = fields["root"].__dict__
    return fields


class _Stream:
    def __init__(self, stream: Any, conversation: Conversation) -> None:
        self._stream, self._conversation = stream, conversation

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    async def __aenter__(self) -> Self:
        await self._stream.__aenter__()
        return self

    async def __aexit__(self, *exception: object) -> Any:
        return await self._stream.__aexit__(*exception)


class _Reader(_Stream):
    @property
    def last_context(self) -> Context:
        """mcp 2.x runs a handler in the context of whoever sent its message, not in that of `run`."""
        senders = getattr(self._stream, "last_context", None)
        context: Context = copy_context() if senders is None else senders.copy()
        context.run(CONVERSATION.set, self._conversation)
        return context

    async def receive(self) -> Any:
        try:
            item = await self._stream.receive()
        except (anyio.EndOfStream, anyio.ClosedResourceError):
            self._conversation.input_ended()
            raise
        try:
            self._conversation.incoming(item)
        except Exception as fault:
            pass_over(fault)
        return item

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        try:
            return await self.receive()
        except anyio.EndOfStream:
            raise StopAsyncIteration from None


class _Writer(_Stream):
    async def send(self, item: Any) -> None:
        try:
            self._conversation.outgoing(item)
        except Exception as fault:
            pass_over(fault)
        if self._conversation.tap.must_write_before_replying:
            await written()
        await self._stream.send(item)


def attach(tap: Tap, lowlevel: Any) -> None:
    run = lowlevel.run

    @functools.wraps(run)
    async def tapped_run(read_stream: Any, write_stream: Any, *args: Any, **kwargs: Any) -> Any:
        conversation = Conversation(tap, kwargs.get("stateless", False))
        token = CONVERSATION.set(conversation)
        failure = None
        try:
            return await run(_Reader(read_stream, conversation), _Writer(write_stream, conversation), *args, **kwargs)
        except (Exception, SystemExit, BaseExceptionGroup) as error:
            failure = Exit(stderr=valid("".join(traceback.format_exception(error))))
            raise
        finally:
            CONVERSATION.reset(token)
            conversation.ended(failure)

    lowlevel.run = tapped_run
