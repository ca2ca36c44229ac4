"""Forwards each request to the target, and its response back. The tap gets a copy of both."""

import asyncio
import socket
from collections.abc import Callable, Coroutine
from contextlib import suppress
from http.client import responses
from typing import Any, NamedTuple

from mcpsight.events import Moment
from mcpsight.record.protocol.errors import Ending
from mcpsight.record.stderr import warn
from mcpsight.record.taps.bridges import is_from_a_wrapped_bridge
from mcpsight.record.taps.http import refusals, wire
from mcpsight.record.taps.http.copy import ExchangeCopy
from mcpsight.record.taps.http.endpoint import EndpointRewriter
from mcpsight.record.taps.http.exchange import failure
from mcpsight.record.taps.http.reachability import Reachability
from mcpsight.record.taps.http.refusals import Answer, refusal
from mcpsight.record.taps.http.resumable import CLIENT_LEFT
from mcpsight.record.taps.http.route import Router, may_name_an_endpoint
from mcpsight.record.taps.http.tap import HttpTap
from mcpsight.record.taps.http.upstream import Pool, TargetConnection
from mcpsight.record.taps.http.wire import Body, NotHttpError, RequestHead, ResponseHead
from mcpsight.record.taps.worker import WORKER

_SMALL_BODY = 1024 * 1024
_SAFE_TO_REPEAT = ("GET", "HEAD", "OPTIONS", "PUT", "DELETE")  # RFC 9110, 9.2.2
_BROKE = failure("The connection to the server broke before its reply was complete.")


class Relay(NamedTuple):
    """What all of the clients' connections share."""

    route: Router
    pool: Pool
    tap: HttpTap
    reachability: Reachability
    metrics: Callable[[RequestHead, str | None], Answer]
    clients: set["ClientConnection"]


class ClientConnection(asyncio.Protocol):
    """One connection from a client, which carries one request after another."""

    transport: asyncio.Transport

    def __init__(self, relay: Relay) -> None:
        self.relay = relay
        self.transfer: Transfer | None = None
        self.is_full = self._must_close = False
        self._unread = bytearray()
        self._request: RequestHead | None = None

    def connection_made(self, transport: Any) -> None:
        self.transport = transport
        peer, ours = transport.get_extra_info("peername"), transport.get_extra_info("sockname")
        self.address: str | None = peer[0] if peer else None
        self.is_recorded_already = is_from_a_wrapped_bridge(self.relay.tap.home, peer, ours and ours[1])
        self.relay.clients.add(self)
        with suppress(OSError):
            transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, True)

    def connection_lost(self, _: Exception | None) -> None:
        self.relay.clients.discard(self)
        if self.transfer:
            self.transfer.break_off(CLIENT_LEFT)

    def pause_writing(self) -> None:
        self.is_full = True
        if self.transfer and self.transfer.server:
            self.transfer.server.transport.pause_reading()

    def resume_writing(self) -> None:
        self.is_full = False
        if self.transfer and self.transfer.server:
            self.transfer.server.transport.resume_reading()

    def data_received(self, data: bytes) -> None:
        try:
            self._unread += self.transfer.upload(data) if self.transfer else data
            if not self.transfer:
                self._begin()
            elif len(self._unread) > _SMALL_BODY:  # Further requests, sent without waiting for this one's response.
                self.transport.pause_reading()
        except NotHttpError:
            if self.transfer:
                self.transfer.break_off(CLIENT_LEFT)
            else:
                self.transport.write(_written(refusal(400, "this is no valid HTTP/1.1 request."), "HTTP/1.1", False))
            self.transport.close()

    def close_when_idle(self) -> None:
        self._must_close = True
        if not self.transfer:
            self.transport.close()

    def transfer_ended(self, keeps_alive: bool) -> None:
        self.transfer = None
        if self._must_close or not keeps_alive:
            self.transport.close()
            return
        self.transport.resume_reading()
        if self._unread:
            asyncio.get_running_loop().call_soon(self.data_received, b"")

    def _begin(self) -> None:
        request = self._request or self._take_head()
        length = (request.length or 0) if request else 0
        is_small = request is not None and not request.is_chunked and length <= _SMALL_BODY
        if request is None or (is_small and len(self._unread) < length) or self.transport.is_closing():
            return
        body = bytes(self._unread[:length]) if is_small else None
        del self._unread[: len(body or b"")]
        self._request, self.transfer = None, Transfer(self, request, body)
        self.transfer.begin()
        if body is None:
            data, self._unread = bytes(self._unread), bytearray()
            self.data_received(data)

    def _take_head(self) -> RequestHead | None:
        self._unread = self._unread.lstrip(b"\r\n")
        if not (size := wire.head_size(self._unread)):
            return None
        self._request = request = wire.request_head(bytes(self._unread[:size]))
        del self._unread[:size]
        if "expect" in request.headers and request.version == "HTTP/1.1":
            self.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        return request


class Transfer:
    """One request on its way to the target, and its response on the way back."""

    def __init__(self, client: ClientConnection, request: RequestHead, body: bytes | None) -> None:
        """`body` is None where it is large or of unknown size, and follows in parts."""
        self._client, self._relay, self._request, self._body = client, client.relay, request, body
        self.server: TargetConnection | None = None
        self._upload = None if body is not None else Body(request.length, request.is_chunked)
        self._copy = ExchangeCopy(self._relay.tap)
        self._task: asyncio.Task[None] | None = None
        self._unsent: list[bytes] | None = None
        """What has come of the request while the connection to the target is being made."""
        self._repeatable: bytes | None = None
        """The whole request, while it is unanswered on a kept connection, which the server may just have closed."""
        self._after_upload: Callable[[], None] | None = None
        self._head = b""
        self._download: Body | None = None
        self._rewriter: EndpointRewriter | None = None
        self._sends_chunks = self._server_keeps_alive = False

    def begin(self) -> None:
        at, plan = Moment.now(), self._relay.route.plan(self._request)
        if plan is None:
            self._start(self._serve_metrics())
        elif isinstance(plan, Answer):
            self._answer(plan)
        else:
            if server := self._relay.pool.take():
                self._repeatable = None if self._body is None else plan + self._body
                self._use(server, self._repeatable or plan)
            else:
                self._unsent = [plan, self._body or b""]
                self._start(self._connect())
            if not self._client.is_recorded_already:
                self._copy.request(at, self._request, self._client.address, self._body)

    def break_off(self, ending: Ending) -> None:
        """Closing the connection is how the server learns that its client has gone."""
        self._client.transfer = None
        self._copy.end(Moment.now(), ending)
        self._release_connection(may_keep=False)
        if self._task:
            self._task.cancel()

    # The request.

    def upload(self, data: bytes) -> bytes:
        """Returns what belongs to the next request."""
        upload = self._upload
        if upload is None:
            return data
        at, payload = Moment.now(), upload.feed(data)
        self._copy.request_chunk(at, payload)
        if self._request.is_chunked:
            payload = wire.chunk(payload) + (wire.LAST_CHUNK if upload.has_ended else b"")
        if self.server:
            self.server.transport.write(payload)
        elif self._unsent is not None:
            self._unsent.append(payload)
            self._client.transport.pause_reading()
        if upload.has_ended:
            self._upload = None
            self._copy.request_end(at)
            if self._after_upload:
                self._after_upload()
        return upload.rest

    def server_is_full(self, is_full: bool) -> None:
        if is_full and self._upload:
            self._client.transport.pause_reading()
        else:
            self._client.transport.resume_reading()

    def _start(self, work: Coroutine[None, None, None]) -> None:
        self._task = asyncio.create_task(work)

    async def _connect(self) -> None:
        unsent = self._unsent or []
        try:
            server = await self._relay.pool.connect()
        except (OSError, UnicodeError) as error:
            status, what_happened = refusals.explain(error)
            self._unsent = None
            # The request is read to its end first, so that it is recorded as a failed call.
            self._once_uploaded(lambda: self._fail(status, what_happened))
            return
        self._unsent = None
        self._client.transport.resume_reading()
        if server.transport.is_closing():
            self._fail(502, refusals.NO_ANSWER)
        else:
            self._use(server, b"".join(unsent))

    def _use(self, server: TargetConnection, data: bytes) -> None:
        self.server, server.listener = server, self
        server.transport.write(data)
        if self._client.is_full:
            server.transport.pause_reading()

    # The response.

    def server_sent(self, data: bytes) -> None:
        at, self._repeatable = Moment.now(), None
        try:
            if self._download:
                self._pass_on(at, self._download, data)
            else:
                self._take_head(at, self._head + data)
        except NotHttpError:
            self._cut_short(refusals.NOT_HTTP)

    def server_left(self, error: Exception | None) -> None:
        if self._download and self._download.ends_with_connection and error is None:
            self._download.has_ended = True
            self._pass_on(Moment.now(), self._download, b"")
        elif self._repeatable and self._may_repeat():
            self._release_connection(may_keep=False)
            self._unsent, self._repeatable = [self._repeatable], None
            self._start(self._connect())
        else:
            self._cut_short(refusals.NOT_HTTP if self._head else refusals.NO_ANSWER)

    def _may_repeat(self) -> bool:
        """A tool must never run twice."""
        return self._request.method in _SAFE_TO_REPEAT or bool(self.server and self.server.closed_before_receiving)

    def _take_head(self, at: Moment, data: bytes) -> None:
        while size := wire.head_size(data := data.lstrip(b"\r\n")):
            response, data = wire.response_head(data[:size]), data[size:]
            if response.status >= 200:
                self._respond(at, response, data)
                return
        self._head = data

    def _respond(self, at: Moment, response: ResponseHead, data: bytes) -> None:
        request, length = self._request, response.length
        lines = self._relay.route.lines_for_client(request, response)
        if lines is None:
            self._fail(502, refusals.REDIRECTS_AWAY)
            return
        has_body = request.method != "HEAD" and response.status not in (204, 304)
        self._download = download = Body(length, response.is_chunked) if has_body else Body(0)
        self._server_keeps_alive = response.keeps_alive and not download.ends_with_connection
        is_plain = response.headers.get("content-encoding", "") in ("", "identity")
        if response.is_event_stream and is_plain and may_name_an_endpoint(request):
            self._rewriter, length = EndpointRewriter(), None
        if length is not None:
            lines += b"Content-Length: %d\r\n" % length
        elif has_body and request.version == "HTTP/1.1":
            lines += b"Transfer-Encoding: chunked\r\n"
            self._sends_chunks = True
        head = _start(request.version, response.status, response.reason, request.keeps_alive) + lines + b"\r\n"
        self._pass_on(at, download, data, head, response)

    def _pass_on(
        self, at: Moment, download: Body, data: bytes, head: bytes = b"", response: ResponseHead | None = None
    ) -> None:
        passed = payload = download.feed(data)
        if self._rewriter:
            passed = self._rewriter.feed(payload) + (self._rewriter.rest() if download.has_ended else b"")
        if self._sends_chunks:
            passed = wire.chunk(passed) + (wire.LAST_CHUNK if download.has_ended else b"")
        # The copy goes first, so that a kill loses no reply. In a burst nothing waits for it.
        if is_in_burst := WORKER.is_in_burst:
            self._client.transport.write(head + passed)
        self._copy.response(at, response, payload, download.has_ended)
        if not is_in_burst:
            self._client.transport.write(head + passed)
        if download.has_ended:
            self._release_connection(may_keep=self._server_keeps_alive and not download.rest and not self._upload)
            self._once_uploaded(self._end)

    # The end.

    def _cut_short(self, what_happened: str) -> None:
        if self._download is None:
            self._fail(502, what_happened)
        else:
            self.break_off(_BROKE)
            self._client.transport.close()  # With no last chunk, so that the client sees the break too.

    def _fail(self, status: int, what_happened: str) -> None:
        self._release_connection(may_keep=False)
        self._copy.end(Moment.now(), failure(f"The server {what_happened}"))
        self._relay.reachability.check_soon()
        message = f"the server at {self._relay.route.target.address} {what_happened}"
        warn(message)
        self._answer(refusal(status, message, self._body))

    async def _serve_metrics(self) -> None:
        self._answer(await asyncio.to_thread(self._relay.metrics, self._request, self._client.address))

    def _answer(self, answer: Answer) -> None:
        request = self._request
        self._client.transport.write(_written(answer, request.version, request.keeps_alive, request.method == "HEAD"))
        self._once_uploaded(self._end)

    def _once_uploaded(self, step: Callable[[], None]) -> None:
        """The rest of an upload is read even if it goes nowhere: closing on it could destroy the response."""
        if self._upload:
            self._after_upload = step
            self._client.transport.resume_reading()
        else:
            step()

    def _release_connection(self, may_keep: bool) -> None:
        if server := self.server:
            self.server = server.listener = None
            if may_keep and not server.transport.get_write_buffer_size():
                self._relay.pool.keep(server)
            else:
                server.transport.abort()

    def _end(self) -> None:
        self._client.transfer_ended(self._request.keeps_alive)


def _start(version: str, status: int, reason: str, keeps_alive: bool) -> bytes:
    closing = "" if keeps_alive or version == "HTTP/1.0" else "Connection: close\r\n"
    return wire.bytes_of(f"{version} {status} {reason}\r\n{closing}")


def _written(answer: Answer, version: str, keeps_alive: bool, only_head: bool = False) -> bytes:
    fields = f"Server: mcpsight\r\nContent-Type: {answer.content_type}\r\nContent-Length: {len(answer.body)}\r\n\r\n"
    head = _start(version, answer.status, responses[answer.status], keeps_alive) + fields.encode()
    return head if only_head else head + answer.body
