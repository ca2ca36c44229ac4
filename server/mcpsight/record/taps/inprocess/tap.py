"""Copies an instrumented server's messages on its event loop, and queues the rest of the work."""

import asyncio
import atexit
import os
import threading
import time
from collections import OrderedDict
from collections.abc import Hashable
from functools import partial
from typing import Any
from weakref import WeakSet

import anyio
import msgspec
from starlette.types import Scope

from mcpsight.events import Moment, Sender
from mcpsight.record.protocol.calls import Caller
from mcpsight.record.protocol.messages import Json
from mcpsight.record.protocol.observer import Exit
from mcpsight.record.taps import bridges
from mcpsight.record.taps.heartbeat import may_vanish_between_requests
from mcpsight.record.taps.inprocess.identify import Headers, Identify, caller_of
from mcpsight.record.taps.inprocess.metrics_endpoint import ENDPOINT, port_of
from mcpsight.record.taps.inprocess.output import this_process
from mcpsight.record.taps.inprocess.recording import RecordingTap
from mcpsight.record.taps.inprocess.running import Connection, Running
from mcpsight.record.taps.inprocess.watchdog import Loop
from mcpsight.record.taps.threaded import caller_key
from mcpsight.record.taps.worker import WORKER
from mcpsight.settings import Settings

ARRIVAL = "mcpsight.arrival"
"""The key of an `arrivals.Arrival` in an ASGI scope."""
_MAX_CALLERS = 1000
_MAX_TAPS = 256
_TIME_TO_WRITE = 1.0
_NO_HEADERS = Headers()


def _as_plain_data(value: Any) -> object:
    if hasattr(value, "__pydantic_fields_set__"):
        return value.model_dump(by_alias=True, mode="json", exclude_none=True)
    return str(value)


encode = msgspec.json.Encoder(enc_hook=_as_plain_data).encode
_all_taps: WeakSet["Tap"] = WeakSet()


class Source(msgspec.Struct, gc=False):
    """Where a message came from."""

    scope: Scope | None
    headers: Headers
    caller: Caller | None


class Tap:
    def __init__(self, name: str, settings: Settings, is_destination_given: bool = True) -> None:
        """Under a test runner, nothing is recorded unless a home or an output was given."""
        if wrapper := this_process().unclaimed_wrapper:
            settings, is_destination_given = msgspec.structs.replace(settings, **wrapper.settings), True
        self.name, self.settings = name, settings.for_server(name)
        self._is_destination_given = is_destination_given
        self.identify: Identify | None = None
        self.must_write_before_replying = may_vanish_between_requests()
        ENDPOINT.set_up(self.settings)
        self.reset()
        _all_taps.add(self)

    def reset(self) -> None:
        """Also after a fork, when all that was under way is the parent's."""
        self.serves_http = self._has_had_a_request = False
        self._callers: OrderedDict[Hashable, Connection] = OrderedDict()
        self.recording = RecordingTap(self.name, self.settings)
        self._choose_output()

    def started_serving_http(self) -> None:
        self.serves_http = True
        self._choose_output()
        self._watch_loop()
        self.recording.start_heartbeat()

    def evict(self) -> None:
        """Releases all that is idle. New traffic takes the tap up again."""
        self._has_had_a_request = False
        self.recording.release_idle()

    def source_of(self, http_request: Any) -> Source:
        if http_request is None:
            caller = caller_of(self.settings, self.identify, None, _NO_HEADERS) if self.identify else None
            return Source(None, _NO_HEADERS, caller)
        scope = http_request.scope
        if arrival := scope.get(ARRIVAL):
            arrival.has_reached_server = True
        self.http_request_came(scope)
        headers = Headers(scope)
        return Source(scope, headers, caller_of(self.settings, self.identify, scope, headers))

    def http_request_came(self, scope: Scope) -> None:
        if not self._has_had_a_request:
            self._has_had_a_request = True
            self.started_serving_http()
            ENDPOINT.request_came(scope)

    def stream_connection(self) -> Connection:
        """A process has one stdin, so only its first conversation can be the wrapper's."""
        process = this_process()
        process.serves_stdio = True
        for tap in list(_all_taps):
            tap._choose_output()
        wrapper, process.unclaimed_wrapper = process.unclaimed_wrapper, None
        return Connection("stdio", wrapper=wrapper)

    def session_connection(self, source: Source) -> Connection:
        return Connection("http", via=self._via_of(source))

    def caller_connection(self, source: Source, params: Json) -> Connection:
        """For a request that comes with no session that this process keeps."""
        user = source.caller.user or source.caller.subject if source.caller else None
        headers, via = source.headers.raw, self._via_of(source)
        address = source.scope.get("client") if source.scope else None
        key = caller_key(params, headers.get(b"authorization"), address and address[0], user)
        if session_id := headers.get(b"mcp-session-id"):
            key = session_id.decode("latin-1")
        connection = self._callers.get((key, via))
        if connection is None:
            self._choose_output()
            connection = Connection("http", key, via) if source.scope else Connection("memory")
            self._callers[key, via], connection.expires = connection, True
            if len(self._callers) > _MAX_CALLERS:
                self.recording.submit(partial(self.recording.retire, self._callers.popitem(last=False)[1]))
        self._callers.move_to_end((key, via))
        return connection

    def copy_request(self, running: Running, message: Json, source: Source, exchange: Hashable = None) -> None:
        """The caller follows this with `WORKER.write_through`, before the server handles the request."""
        self._watch_loop()
        data, recording, parent = encode(message), self.recording, source.headers.raw.get(b"traceparent")
        traceparent = parent.decode("latin-1") if parent else None
        job = partial(recording.receive_request, running, data, Moment.now(), exchange, traceparent, source.caller)
        recording.submit(job, len(data))

    def copy_reply(self, running: Running, message: Json, exchange: Hashable = None) -> None:
        data, recording = encode(message), self.recording
        recording.submit(partial(recording.receive_reply, running, data, Moment.now(), exchange), len(data))
        WORKER.write_through()

    def copy(
        self,
        connection: Connection,
        sender: Sender,
        message: Json,
        exchange: Hashable = None,
        source: Source | None = None,
    ) -> None:
        """For any other message."""
        data, recording, caller = encode(message), self.recording, source.caller if source else None
        recording.submit(
            partial(recording.receive, connection, sender, data, Moment.now(), exchange, caller), len(data)
        )

    def join_trace(self, running: Running) -> None:
        self.recording.submit(partial(self.recording.join_trace, running))

    def cancel(self, connection: Connection, sender: Sender, request_id: Any, exchange: Hashable) -> None:
        self.recording.submit(partial(self.recording.cancel, connection, sender, request_id, exchange, Moment.now()))

    def client_left(self, connection: Connection) -> None:
        self.recording.submit(partial(self.recording.client_left, connection))

    def close(self, connection: Connection, failure: Exit | None = None) -> None:
        recording, at = self.recording, Moment.now()
        if failure:  # A server may fail before its first message.
            recording.submit(partial(recording.session_of, connection, at))
        recording.submit(partial(recording.end, connection, failure, at))
        WORKER.write_through()  # Clients send TERM soon after they close a stdio server's input.

    def _watch_loop(self) -> None:
        loop, watchdog = asyncio._get_running_loop(), self.recording.watchdog
        if loop is not (watchdog.loop and watchdog.loop.loop):
            watchdog.loop = Loop(loop, threading.get_ident()) if loop else None

    def _via_of(self, source: Source) -> bytes:
        """A wrapped bridge is treated as a proxy of ours in front."""
        scope = source.scope
        if scope and bridges.is_from_a_wrapped_bridge(self.settings.home, scope.get("client"), port_of(scope)):
            return self.recording.via.name.encode()
        return source.headers.raw.get(b"via", b"")

    def _choose_output(self) -> None:
        output = this_process().output_for(self.settings, self._is_destination_given, self.serves_http)
        if output != self.recording.settings.output:
            self.recording.settings = msgspec.structs.replace(self.settings, output=output)


def _reset_all() -> None:
    for tap in list(_all_taps):
        tap.reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_all)
atexit.register(WORKER.finish)

_taps: dict[tuple[str, str, bool], Tap] = {}


def tap_for(name: str, settings: Settings, is_destination_given: bool = True) -> Tap:
    """Servers of one name share a tap, so one that is built anew for each request is recorded as one."""
    key = name, repr(msgspec.structs.astuple(settings)), is_destination_given
    _taps[key] = tap = _taps.pop(key, None) or Tap(name, settings, is_destination_given)
    if len(_taps) > _MAX_TAPS:
        _taps.pop(next(iter(_taps))).evict()
    return tap


async def written() -> None:
    """Waits, for a second at most and without holding up the event loop, until all that was copied is written."""
    done, deadline = WORKER.drain(), time.monotonic() + _TIME_TO_WRITE
    while not done.is_set() and time.monotonic() < deadline:
        await anyio.sleep(0.001)
