"""Takes copies on the server's event loop, and leaves all the work to whoever gets the notes."""

import os
import pickle
import time
from collections import OrderedDict
from collections.abc import Hashable
from contextlib import suppress
from functools import cache, cached_property
from typing import Any
from weakref import WeakSet

import anyio
import msgspec
from starlette.types import Scope

from mcpsight.events import Moment, Sender
from mcpsight.log.append import STREAMS
from mcpsight.record.protocol.messages import Json
from mcpsight.record.protocol.observer import Exit
from mcpsight.record.stderr import warn
from mcpsight.record.taps import bridges, wrapped
from mcpsight.record.taps.harmless import harmless, pass_over
from mcpsight.record.taps.heartbeat import may_vanish_between_requests
from mcpsight.record.taps.inprocess import notes, stopping
from mcpsight.record.taps.inprocess.courier import COURIER
from mcpsight.record.taps.inprocess.metrics_endpoint import ENDPOINT, port_of
from mcpsight.record.taps.inprocess.notes import Connection
from mcpsight.record.taps.threaded import caller_key
from mcpsight.record.taps.via import Via
from mcpsight.settings import Output, Settings

_MAX_CALLERS = 1000
_MAX_TAPS = 256
_TIME_TO_WRITE = 1.0

Headers = dict[bytes, bytes]
"""From the ASGI scope, since Starlette's own lookup raises and catches for each header that is absent."""


encode = msgspec.json.Encoder(enc_hook=notes.as_plain_data).encode


def headers_of(http_request: Any) -> Headers:
    return {} if http_request is None else dict(http_request.scope["headers"])


class _Process:
    """Read once, before the SDK moves stdin and stdout."""

    def __init__(self) -> None:
        self.unclaimed_wrapper = wrapped.find_wrapper()
        self.serves_stdio = False
        self.stderr_is_stdout = False
        with suppress(OSError):
            self.stderr_is_stdout = os.path.sameopenfile(1, 2) and not os.isatty(1)


_process = cache(_Process)
_all_taps: WeakSet["Tap"] = WeakSet()


class Tap:
    def __init__(self, name: str, settings: Settings) -> None:
        self.number = notes.new_number()
        self._missed = notes.Missed(self.number)
        self._name, self._settings = name, settings
        self.records_logs = False
        self.must_write_before_replying = may_vanish_between_requests()
        if wrapper := _process().unclaimed_wrapper:
            self._settings = msgspec.structs.replace(settings, **wrapper.settings)
        ENDPOINT.set_up(self._settings)
        self.start_afresh()
        _all_taps.add(self)

    def start_afresh(self) -> None:
        """Also after a fork, when all that was under way is the parent's."""
        self._serves_http = self._has_had_a_request = self._has_heartbeat = self._is_described = False
        self._callers: OrderedDict[Hashable, Connection] = OrderedDict()
        self._recipe = b""

    @property
    def serves(self) -> bool:
        return self._serves_http or _process().serves_stdio

    def started_serving_http(self) -> None:
        self._serves_http = self._has_heartbeat = True
        self._describe()

    def stopped_serving_http(self) -> None:
        self._has_heartbeat = False
        if self._is_described:
            self._describe()

    def stream_connection(self) -> Connection:
        """A process has one stdin, so only its first conversation can be the wrapper's."""
        process = _process()
        process.serves_stdio = True
        for tap in list(_all_taps):
            if tap._is_described:
                tap._describe()
        stopping.guard_stdio_server()
        wrapper, process.unclaimed_wrapper = process.unclaimed_wrapper, None
        session = notes.WrapSession(wrapper.session_id, notes.valid(wrapper.name)) if wrapper else None
        return Connection("stdio", wrapper=session)

    def session_connection(self, http_request: Any, headers: Headers) -> Connection:
        if http_request is None:
            return Connection("http")
        self._request_came(http_request.scope)
        return Connection("http", self._via_of(http_request.scope, headers))

    def caller_connection(self, http_request: Any, headers: Headers, params: Json) -> Connection:
        if http_request is None:
            return self._connection_of(caller_key(params, None, None), "memory", b"")
        self._request_came(http_request.scope)
        address, via = http_request.scope.get("client"), self._via_of(http_request.scope, headers)
        key = headers.get(b"mcp-session-id") or caller_key(
            params, headers.get(b"authorization"), address and address[0]
        )
        return self._connection_of((key, via), "http", via)

    def copy(
        self,
        connection: Connection,
        sender: Sender,
        message: Json,
        exchange: int | None = None,
        request: int | None = None,
        traceparent: bytes | None = None,
    ) -> None:
        try:
            if not self._is_described:
                self._describe()
            note: notes.Copied[object] = notes.Copied(
                self.number, connection, sender, message, time.time(), time.monotonic(), exchange, request, traceparent
            )
            try:
                COURIER.send(note, self._missed)
            except OverflowError:  # MessagePack has no room for a number past 64 bits.
                note.message = encode(message)
                COURIER.send(note, self._missed)
        except Exception as fault:
            pass_over(fault)

    def request_turned_away(self, scope: Scope, headers: Headers, status: int) -> None:
        self._request_came(scope)
        method, via = headers.get(b"mcp-method", b""), headers.get(b"via", b"")
        self.send(notes.TurnedAway(self.number, method, via, int(status), Moment.now()), may_be_dropped=True)

    def cancel(self, connection: Connection, sender: Sender, request_id: Any, exchange: int | None) -> None:
        with harmless:
            self.send(
                notes.Cancelled(self.number, connection.number, sender, encode(request_id), exchange, Moment.now())
            )

    def client_left(self, connection: Connection) -> None:
        self.send(notes.ClientLeft(self.number, connection.number))

    def close(self, connection: Connection, failure: Exit | None = None) -> None:
        connection.is_closed = True
        self.send(notes.Closed(self.number, connection.number, failure, Moment.now()))

    def put_aside(self) -> None:
        """Lets go of all that is idle. New traffic takes the tap up again."""
        self._has_had_a_request = self._has_heartbeat = False
        if self._is_described:
            self._is_described = False
            COURIER.send(notes.PutAside(self.number))
            COURIER.standing.pop(self.number, None)

    def send(self, note: notes.Note, *, may_be_dropped: bool = False) -> None:
        with harmless:
            if not self._is_described:
                self._describe()
            COURIER.send(note, self._missed if may_be_dropped else None)

    def _describe(self) -> None:
        self._recipe = self._recipe or pickle.dumps(notes.Recipe(self._name, self._settings))
        note = notes.Described(self.number, self._recipe, self._output(), self._has_heartbeat)
        if note.output in STREAMS:
            COURIER.lend(STREAMS[note.output])
        COURIER.standing[self.number] = note
        COURIER.send(note)
        self._is_described = True

    def _connection_of(self, caller: Hashable, transport: str, via: bytes) -> Connection:
        connection = self._callers.get(caller)
        if connection is None:
            connection = self._callers[caller] = Connection(transport, via, expires=True)
            if len(self._callers) > _MAX_CALLERS:
                _, oldest = self._callers.popitem(last=False)
                oldest.is_closed = True
                self.send(notes.Displaced(self.number, oldest.number))
        self._callers.move_to_end(caller)
        return connection

    def _via_of(self, scope: Scope, headers: Headers) -> bytes:
        """A wrapped bridge is treated as a proxy of ours in front."""
        if bridges.is_from_a_wrapped_bridge(self._settings.home, scope.get("client"), port_of(scope)):
            return self._own_via
        return headers.get(b"via", b"")

    @cached_property
    def _own_via(self) -> bytes:
        return Via(self._settings).name.encode()

    def _request_came(self, scope: Scope) -> None:
        if not self._has_had_a_request:
            self._has_had_a_request = True
            stopping.guard()
            self.started_serving_http()
            ENDPOINT.request_came(scope)

    def _output(self) -> Output:
        """Never a stream that carries the protocol, or that may yet."""
        wanted, process = self._settings.output, _process()
        if wanted not in STREAMS or (self._serves_http and not process.serves_stdio):
            return wanted
        if process.serves_stdio and (wanted == "stdout" or process.stderr_is_stdout):
            if not process.stderr_is_stdout:
                warn(f'stdout carries the protocol, so events go to {self._settings.logs}. Set output to "stderr".')
            return "file"
        return "file" if process.stderr_is_stdout else "stderr"


def _start_all_afresh() -> None:
    # A process that a tool forks may be one of many, and has only log records to tell of.
    if any(tap.serves for tap in _all_taps):
        COURIER.wants_a_helper = False
    for tap in list(_all_taps):
        tap.start_afresh()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_all_afresh)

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
    done, deadline = COURIER.drain(), time.monotonic() + _TIME_TO_WRITE
    while not done.is_set() and time.monotonic() < deadline:
        await anyio.sleep(0.001)
