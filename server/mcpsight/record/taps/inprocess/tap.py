"""Takes copies on the server's event loop, and leaves all the work to the worker's thread."""

import os
import time
from collections.abc import Hashable
from contextlib import suppress
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import anyio
import msgspec
from pydantic import BaseModel
from starlette.types import Scope

from mcpsight.events import Moment, Sender
from mcpsight.record.metrics_endpoint import ENDPOINT, port_of
from mcpsight.record.protocol.framing import Frame
from mcpsight.record.protocol.messages import Json
from mcpsight.record.protocol.observer import Exit
from mcpsight.record.protocol.session import Origin
from mcpsight.record.recorder import Recorder
from mcpsight.record.stderr import warn
from mcpsight.record.taps import bridges, wrapped
from mcpsight.record.taps.agent import agent_id
from mcpsight.record.taps.harmless import harmless
from mcpsight.record.taps.heartbeat import may_vanish_between_requests
from mcpsight.record.taps.inprocess import stopping
from mcpsight.record.taps.inprocess.link import Running, WrappedLink
from mcpsight.record.taps.threaded import Link, ThreadedTap, caller_key
from mcpsight.record.taps.via import Via
from mcpsight.record.taps.worker import WORKER
from mcpsight.settings import Output, Settings

_MAX_CALLERS = 1000
_MAX_TAPS = 256
_TIME_TO_WRITE = 1.0

Headers = dict[bytes, bytes]
"""From the ASGI scope, since Starlette's own lookup raises and catches for each header that is absent."""


def _as_json(value: object) -> object:
    return (
        value.model_dump(by_alias=True, mode="json", exclude_none=True) if isinstance(value, BaseModel) else str(value)
    )


encode = msgspec.json.Encoder(enc_hook=_as_json).encode


def headers_of(http_request: Any) -> Headers:
    return {} if http_request is None else dict(http_request.scope["headers"])


class _Process:
    """Read once, before the SDK moves stdin and stdout."""

    def __init__(self) -> None:
        self.unclaimed_wrapper = wrapped.take_note()
        self.serves_stdio = False
        self.stderr_is_stdout = False
        with suppress(OSError):
            self.stderr_is_stdout = os.path.sameopenfile(1, 2) and not os.isatty(1)


_process = cache(_Process)


class Tap(ThreadedTap):
    def __init__(self, name: str, settings: Settings) -> None:
        self._name, self._settings = name, settings
        self.records_logs = False
        self.must_write_before_replying = may_vanish_between_requests()
        if (wrapper := _process().unclaimed_wrapper) and wrapper[1]:
            self._settings = msgspec.structs.replace(settings, home=Path(wrapper[1]))
        self._usual_key = (name, False, "file") if settings.output == "file" else None
        ENDPOINT.set_up(self._settings)
        super().__init__("instrument", ENDPOINT.metrics, _MAX_CALLERS)

    def start_afresh(self) -> None:
        super().start_afresh()
        self._serves_http = self._has_had_a_request = False
        self._under_wrapper: Recorder | None = None

    # On the server's side.

    def started_serving_http(self) -> None:
        self._serves_http = True
        self.start_heartbeat()

    def stream_link(self) -> Link:
        """A process has one stdin, so only its first conversation can be the wrapper's."""
        process = _process()
        process.serves_stdio = True
        stopping.guard_stdio_server()
        wrapper, process.unclaimed_wrapper = process.unclaimed_wrapper, None
        return WrappedLink(wrapper) if wrapper else Link("stdio")

    def session_link(self, http_request: Any, headers: Headers) -> Link:
        if http_request is None:
            return Link("http")
        self._request_came(http_request.scope)
        return Link("http", self._via_of(http_request.scope, headers))

    def caller_link(self, http_request: Any, headers: Headers, params: Json) -> Link:
        if http_request is None:
            return self.link_for(caller_key(params, None, None), "memory")
        self._request_came(http_request.scope)
        address, via = http_request.scope.get("client"), self._via_of(http_request.scope, headers)
        key = headers.get(b"mcp-session-id") or caller_key(
            params, headers.get(b"authorization"), address and address[0]
        )
        return self.link_for((key, via), "http", via)

    def copy(
        self,
        link: Link,
        sender: Sender,
        message: Json,
        exchange: Hashable = None,
        running: Running | None = None,
        traceparent: bytes | None = None,
    ) -> None:
        # Encoded now, since a handler may change the objects later.
        with harmless:
            data = encode(message)
            job = partial(self._receive, link, sender, data, Moment.now(), exchange, running, traceparent)
            self.submit(job, len(data))

    def request_turned_away(self, scope: Scope, headers: Headers, status: int) -> None:
        self._request_came(scope)
        method, via = headers.get(b"mcp-method", b"").decode("latin-1"), headers.get(b"via", b"")
        at = Moment.now()
        self.submit(
            lambda: self.turned_away(self._recorder_behind(via), method, status, at), 1 + len(method) + len(via)
        )

    def cancel(self, link: Link, sender: Sender, request_id: Any, exchange: Hashable) -> None:
        at = Moment.now()
        self.submit(lambda: link.session.exchange_closed(sender, request_id, exchange, at) if link.session else None)

    def client_left(self, link: Link) -> None:
        self.submit(lambda: link.session.client_left() if link.session else None)

    def close(self, link: Link, failure: Exit | None = None) -> None:
        self.submit(partial(self.end, link, failure, Moment.now()))

    def put_aside(self) -> None:
        """Lets go of all that is idle. New traffic takes the tap up again."""
        self._has_had_a_request = False
        self.stop_heartbeat()
        self.submit(partial(self._retire_idle, Moment.now(), 0))

    def _via_of(self, scope: Scope, headers: Headers) -> bytes:
        """A wrapped bridge is treated as a proxy of ours in front."""
        if bridges.is_from_a_wrapped_bridge(self._settings.home, scope.get("client"), port_of(scope)):
            return self._via.name.encode()
        return headers.get(b"via", b"")

    def _request_came(self, scope: Scope) -> None:
        if not self._has_had_a_request:
            self._has_had_a_request = True
            ENDPOINT.request_came(scope)
            stopping.guard()
            self.started_serving_http()

    # On the worker's thread.

    @property
    def recorder(self) -> Recorder:
        # Asked for with every job, so the usual case is short.
        return self._recorders.get(self._usual_key) or self._recorder_for(self._name, logs_only=False)

    @property
    def latest_recorder(self) -> Recorder:
        return self._under_wrapper or self.recorder

    def flush(self) -> None:
        super().flush()
        self.attempt(ENDPOINT.share)

    def _receive(
        self,
        link: Link,
        sender: Sender,
        data: bytes,
        at: Moment,
        exchange: Hashable,
        running: Running | None,
        traceparent: bytes | None,
    ) -> None:
        recorder, session = self.session_of(link, at)
        parent = traceparent.decode("latin-1") if traceparent else None
        call = recorder.receive(session, sender, Frame.of(data), at, exchange, parent)
        if running:
            running.call = call
        if link.closed and sender == "server":
            self.retire(link)

    def _origin(self, link: Link) -> tuple[Recorder, Origin]:
        agent = agent_id(os.getpid()) if link.transport == "stdio" else None
        origin = Origin(os.urandom(8).hex(), self._kind, link.transport, agent)
        if not isinstance(link, WrappedLink):
            recorder = self._recorder_behind(link.via)
            link.ids_are_recorded = recorder is self.recorder
            return recorder, origin
        self._under_wrapper = self._recorder_for(link.name, logs_only=True)
        return self._under_wrapper, origin._replace(session_id=link.session_id)

    def _recorder_behind(self, via: bytes) -> Recorder:
        return self._recorder_for(self._name, logs_only=bool(via) and self._via.names_our_proxy(via))

    @cached_property
    def _via(self) -> Via:
        return Via(self._settings)

    def _recorder_for(self, name: str, logs_only: bool) -> Recorder:
        output = self._output()
        key = name, logs_only, output
        if key not in self._recorders:
            settings = msgspec.structs.replace(self._settings, output=output)
            self._recorders[key] = Recorder(name, settings, logs_only=logs_only, listener=self._metrics.observe)
        return self._recorders[key]

    def _output(self) -> Output:
        """Never a stream that carries the protocol, or that may yet."""
        wanted, process = self._settings.output, _process()
        if wanted == "file" or (self._serves_http and not process.serves_stdio):
            return wanted
        if process.serves_stdio and (wanted == "stdout" or process.stderr_is_stdout):
            if not process.stderr_is_stdout:
                warn(f'stdout carries the protocol, so events go to {self._settings.logs}. Set output to "stderr".')
            return "file"
        return "file" if process.stderr_is_stdout else "stderr"


_taps: dict[tuple[str, bytes], Tap] = {}


def tap_for(name: str, settings: Settings) -> Tap:
    """Servers of one name share a tap, so one that is built anew for each request is recorded as one."""
    key = name, repr(msgspec.structs.astuple(settings)).encode()
    _taps[key] = tap = _taps.pop(key, None) or Tap(name, settings)
    if len(_taps) > _MAX_TAPS:
        _taps.pop(next(iter(_taps))).put_aside()
    return tap


async def written() -> None:
    """Waits, briefly and without holding up the event loop, until all that was copied is written."""
    done, deadline = WORKER.drain(), time.monotonic() + _TIME_TO_WRITE
    while not done.is_set() and time.monotonic() < deadline:
        await anyio.sleep(0.001)
