"""Takes copies on the server's event loop, and does all the work on a thread of its own."""

import atexit
import os
from collections.abc import Callable, Hashable
from functools import cache, partial
from pathlib import Path
from typing import Any

import msgspec
from pydantic import BaseModel

from mcpsight.events import Event, Moment, Sender
from mcpsight.privacy import Context
from mcpsight.record.protocol.framing import Frame
from mcpsight.record.protocol.messages import Json
from mcpsight.record.protocol.observer import Exit
from mcpsight.record.protocol.session import Origin
from mcpsight.record.recorder import Recorder
from mcpsight.record.taps import wrapped
from mcpsight.record.taps.agent import agent_id
from mcpsight.record.taps.harmless import harmless
from mcpsight.record.taps.inprocess.link import Running, WrappedLink
from mcpsight.record.taps.threaded import Link, ThreadedTap, caller_key
from mcpsight.settings import Settings

_MAX_CALLERS = 1000


def _as_json(value: object) -> object:
    return (
        value.model_dump(by_alias=True, mode="json", exclude_none=True) if isinstance(value, BaseModel) else str(value)
    )


_encode = msgspec.json.Encoder(enc_hook=_as_json).encode


def _header(http_request: Any, name: bytes) -> bytes:
    """From the ASGI scope, since Starlette's own lookup raises and catches for each header that is absent."""
    headers: dict[bytes, bytes] = dict(http_request.scope["headers"])
    return headers.get(name, b"")


@cache
def _unclaimed_wrapper() -> list[tuple[str, str, str]]:
    """Read once for the process, before the SDK moves stdin and stdout."""
    return [note] if (note := wrapped.take_note()) else []


class Tap(ThreadedTap):
    def __init__(self, name: str, settings: Settings, listener: Callable[[Event], None]) -> None:
        self._settings, self._listener = settings, listener
        self.log_context = Context()
        """For log records that come from no request."""
        self._wrapper = _unclaimed_wrapper()
        if self._wrapper and (home := self._wrapper[0][1]):
            self._settings = msgspec.structs.replace(settings, home=Path(home))
        super().__init__("instrument", partial(Recorder, name, self._settings, listener=listener), _MAX_CALLERS)
        atexit.register(self.finish)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._start_afresh)

    # On the server's side.

    def stream_link(self) -> Link:
        """A process has one stdin, so only its first conversation can be the wrapper's."""
        return WrappedLink(self._wrapper.pop()) if self._wrapper else Link("stdio")

    def caller_link(self, http_request: Any, params: Json) -> Link:
        if http_request is None:
            return self.link_for(caller_key(params, None, None), "memory")
        address = http_request.scope.get("client")
        key = caller_key(params, _header(http_request, b"authorization"), address and address[0])
        return self.link_for(key, "http")

    def copy(
        self,
        link: Link,
        sender: Sender,
        message: Json,
        exchange: Hashable = None,
        running: Running | None = None,
        http_request: Any = None,
    ) -> None:
        # Encoded now, since a handler may change the objects later.
        with harmless:
            data = _encode(message)
            traceparent = None if http_request is None else _header(http_request, b"traceparent").decode("latin-1")
            job = partial(self._receive, link, sender, data, Moment.now(), exchange, running, traceparent)
            self.submit(job, len(data))

    def cancel(self, link: Link, sender: Sender, request_id: Any, exchange: Hashable) -> None:
        at = Moment.now()
        self.submit(lambda: link.session.exchange_closed(sender, request_id, exchange, at) if link.session else None)

    def client_left(self, link: Link) -> None:
        self.submit(lambda: link.session.client_left() if link.session else None)

    def close(self, link: Link, failure: Exit | None = None) -> None:
        self.submit(partial(self.end, link, failure, Moment.now()))

    # On the tap's thread.

    @property
    def latest_recorder(self) -> Recorder:
        """Under a wrapper, the one that bears the wrapper's name."""
        return self._recorders[-1]

    def _receive(
        self,
        link: Link,
        sender: Sender,
        data: bytes,
        at: Moment,
        exchange: Hashable,
        running: Running | None,
        traceparent: str | None,
    ) -> None:
        recorder, session = self.session_of(link, at)
        call = recorder.receive(session, sender, Frame.of(data), at, exchange, traceparent)
        if running:
            running.call = call
        if link.closed and sender == "server":
            self.retire(link)

    def _origin(self, link: Link) -> tuple[Recorder, Origin]:
        recorder, origin = super()._origin(link)
        if isinstance(link, WrappedLink):
            origin = origin._replace(session_id=link.session_id)
            recorder = Recorder(link.name, self._settings, logs_only=True, listener=self._listener)
            self._recorders.append(recorder)
        return recorder, origin._replace(agent_id=agent_id(os.getpid()) if link.transport == "stdio" else None)
