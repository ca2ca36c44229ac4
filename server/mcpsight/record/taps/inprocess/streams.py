"""Copies the messages that pass through the low-level `Server.run`, in mcp 1.x and 2.x alike."""

import functools
import traceback
from contextvars import Context, ContextVar, copy_context
from typing import Any, Self

import anyio

from mcpsight.events import Moment
from mcpsight.record.protocol.messages import Json, object_at
from mcpsight.record.protocol.observer import Exit
from mcpsight.record.taps.harmless import harmless, pass_over
from mcpsight.record.taps.inprocess import tracing
from mcpsight.record.taps.inprocess.exceptions import raised_by
from mcpsight.record.taps.inprocess.frames import valid
from mcpsight.record.taps.inprocess.running import OPEN_REQUESTS, Connection, Running
from mcpsight.record.taps.inprocess.tap import Tap, written
from mcpsight.record.taps.worker import WORKER

_MAX_RUNNING = 10_000


class Conversation:
    """One `Server.run`."""

    def __init__(self, tap: Tap, stateless: bool, is_1x: bool) -> None:
        self.tap, self._is_1x = tap, is_1x
        self.running: dict[Any, Running] = {}
        self._connection: Connection | None = None
        # A stateless 1.x server is run anew for each request.
        self._exchange = object() if stateless else None

    def incoming(self, item: Any) -> None:
        if isinstance(item, Exception):
            return
        tap, message = self.tap, _as_json(item)
        source, params = tap.source_of(getattr(item.metadata, "request_context", None)), object_at(message, "params")
        if self._connection is None and self._exchange:
            self._connection = tap.caller_connection(source, params)
        elif self._connection is None:
            self._connection = tap.session_connection(source) if source.scope else tap.stream_connection()
        if "method" not in message or "id" not in message:
            tap.copy(self._connection, "client", message, self._exchange, source)
            return
        running = self.running[message["id"]] = Running(tap, self._connection, message["method"], params)
        if len(self.running) > _MAX_RUNNING:  # A cancelled request may never be answered.
            del self.running[next(iter(self.running))]
        tap.copy_request(running, message, source, self._exchange)
        if self._is_1x:  # In 2.x, `middleware.write_start` does this.
            tracing.join_current_span(running)
            tracing.join_next_span()
            WORKER.write_through()

    def outgoing(self, item: Any) -> None:
        message = _as_json(item)
        if "method" not in message and (running := self.running.pop(message.get("id"), None)):
            self.tap.copy_reply(running, message, self._exchange)
        elif self._connection:
            self.tap.copy(self._connection, "server", message, self._exchange)

    def input_ended(self) -> None:
        if self._connection and not self._exchange:
            self.tap.client_left(self._connection)

    def ended(self, error: BaseException | None) -> None:
        if self._connection and self._exchange:
            for request_id in self.running:
                self.tap.cancel(self._connection, "client", request_id, self._exchange)
        elif self._connection or (error and not self.tap.serves_http):
            failure = Exit(stderr=valid("".join(traceback.format_exception(error)))) if error else None
            self.tap.close(self._connection or self.tap.stream_connection(), failure)
        elif error:  # The lifespan, which 1.x enters for each session, has failed.
            recording, text, at = self.tap.recording, f"The session failed: {raised_by(error).name}", Moment.now()
            recording.submit(lambda: recording.record_unanswered(recording.recorder, "initialize", text, at), 1)


CONVERSATION: ContextVar[Conversation | None] = ContextVar("mcpsight_conversation", default=None)


def _as_json(item: Any) -> Json:
    """The envelope's fields hold plain JSON already, and `model_dump` would copy it all. 1.x has it under `root`."""
    fields: Json = vars(item.message)
    if "root" in fields:
        fields = fields["root"].__dict__
    return fields


class _TappedStream:
    def __init__(self, stream: Any, conversation: Conversation) -> None:
        self._stream, self._conversation = stream, conversation

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    async def __aenter__(self) -> Self:
        await self._stream.__aenter__()
        return self

    async def __aexit__(self, *exception: object) -> Any:
        return await self._stream.__aexit__(*exception)


class _Reader(_TappedStream):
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


class _Writer(_TappedStream):
    async def send(self, item: Any) -> None:
        try:
            self._conversation.outgoing(item)
        except Exception as fault:
            pass_over(fault)
        if self._conversation.tap.must_write_before_replying:
            await written()
        await self._stream.send(item)


def attach(tap: Tap, lowlevel: Any, is_1x: bool) -> None:
    run = lowlevel.run

    @functools.wraps(run)
    async def tapped_run(read_stream: Any, write_stream: Any, *args: Any, **kwargs: Any) -> Any:
        conversation = Conversation(tap, kwargs.get("stateless", False), is_1x)
        token, requests_token = CONVERSATION.set(conversation), OPEN_REQUESTS.set(conversation.running)
        failure: BaseException | None = None
        try:
            return await run(_Reader(read_stream, conversation), _Writer(write_stream, conversation), *args, **kwargs)
        except (Exception, SystemExit, BaseExceptionGroup) as error:
            failure = error
            raise
        finally:
            CONVERSATION.reset(token)
            OPEN_REQUESTS.reset(requests_token)
            with harmless:
                conversation.ended(failure)

    lowlevel.run = tapped_run
