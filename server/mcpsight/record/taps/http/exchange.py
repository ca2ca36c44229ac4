"""Reads one HTTP request and its response as MCP, on the worker's thread.

A `Link` is the proxy's record of one client's conversation, which spans many requests. It holds the core's `Session`.
"""

import re
from collections.abc import Callable
from functools import lru_cache, partial
from http.client import responses
from urllib.parse import unquote, urljoin

from mcpsight.events import Moment, Sender
from mcpsight.record.protocol.errors import Ending
from mcpsight.record.protocol.framing import Frame, FrameBuffer
from mcpsight.record.protocol.identity import is_without_handshake, revision_of
from mcpsight.record.protocol.messages import Json, decode, object_at
from mcpsight.record.protocol.pairing import ANY_EXCHANGE
from mcpsight.record.protocol.session import Session
from mcpsight.record.protocol.sse import EventFramer, StreamEvent
from mcpsight.record.taps.callers import has_credentials
from mcpsight.record.taps.http.credentials import credentials_in
from mcpsight.record.taps.http.decompress import Decompressor, UnreadableError
from mcpsight.record.taps.http.resumable import CLIENT_LEFT, Post
from mcpsight.record.taps.http.tap import HttpTap
from mcpsight.record.taps.http.target import without_origin
from mcpsight.record.taps.http.wire import RequestHead, ResponseHead
from mcpsight.record.taps.threaded import AUTH_STATUSES, Link, caller_key

_TIME_TO_RESUME = 30.0
# For a client to follow a redirect, to retry a resume that failed, or to send its cancel.
_TIME_TO_REACT = 3.0
# The standard's answer is 404, but the TypeScript SDK's examples and mcp 1.x say this with a 400.
_NO_SUCH_SESSION = re.compile(
    rb"(?i)(?:no valid|invalid|unknown|expired)(?: or \w+)? session|server not initialized|no transport found"
    rb"|session(?: id)? (?:is |has |was )?(?:not found|expired|invalid|terminated)"
)
_LONGEST_REFUSAL = 4096


def failure(text: str) -> Ending:
    return Ending("transport_error", text)


@lru_cache(maxsize=128)
def _credentials_of(head: RequestHead) -> tuple[str, ...]:
    return credentials_in(head.path, head.headers.items())


class Exchange:
    def __init__(self, tap: HttpTap, head: RequestHead, address: str | None) -> None:
        self._tap, self._head, self._address = tap, head, address
        self._session_id = head.headers.get("mcp-session-id")
        self._caller = tap.caller_of(head)
        self._credentials: tuple[str, ...] = ()
        self._link: Link | None = None
        self._post: Post | None = None
        self._endpoint: str | None = None
        """Set where this is the one stream of an HTTP+SSE session."""
        self._handshake: tuple[Frame, Json, Moment] | None = None
        """An `initialize`, kept back until the response tells whether it begins a session."""
        self._handshake_link: Link | None = None
        """The conversation in which that is recorded if the response is late, since it may never come."""
        self._held_in: Link | None = None
        """The conversation in which this request is kept back, until the server has let it in."""
        self._method: str | None = None
        self._body_hash = 0
        self._disconnect_means_cancel = False
        self._status = 0
        self._decompressor: Decompressor | None = None
        self._body = FrameBuffer()
        self._events: EventFramer | None = None
        self._refusal: bytes | None = None
        """The body of a 400, kept back until it shows whether the session has expired."""
        self._uploading = False
        self._parsing_abandoned = False

    def run(self, step: Callable[..., None], at: Moment, *details: object) -> None:
        self._tap.advance(at)
        self._tap.recorder.mask(self._credentials)
        try:
            step(self, at, *details)
        except UnreadableError as reason:
            self._give_up_reading(str(reason), at)

    # The steps, in their order.

    def on_request(self, at: Moment, body: bytes | None) -> None:
        """`body` is None where it is large, and follows in chunks."""
        self._credentials = self._tap.credentials + _credentials_of(self._head)
        self._decompressor = Decompressor(self._head.headers.get("content-encoding", ""))
        self._uploading = True
        if body is not None:
            self.on_request_chunk(at, body)
            self.on_request_end(at)

    def on_request_chunk(self, at: Moment, chunk: bytes) -> None:
        if self._uploading and chunk:
            self._read(chunk, at)

    def on_request_end(self, at: Moment) -> None:
        if not self._uploading or self._parsing_abandoned:
            return
        self._uploading = False
        self._tap.recorder.mask(self._credentials)
        if self._head.method == "POST":
            self._posted(self._body.take(), at)
            return
        event_id = self._head.headers.get("last-event-id")
        if not (self._session_id or event_id) or not self._tap.is_open(link := self._link_for({})):
            return
        session = self._join(link, at)
        if self._head.method == "DELETE":
            link.leaving = True  # Now, since the server may end the session's streams before it answers.
        elif event_id:
            self._post = self._tap.resumable.resume(session, event_id.encode(errors="surrogateescape"))

    def on_response(self, at: Moment, head: ResponseHead) -> None:
        status, headers = head.status, head.headers
        self._stop_holding_handshake()
        self._status = status
        if self._uploading:
            self._uploading = False
            if status not in AUTH_STATUSES:
                raise UnreadableError("a request that was cut short")
            self._method = "unknown"
        if status in AUTH_STATUSES or (status == 404 and self._names_a_session):
            self._rejected(at)
        if status == 400 and self._held_in and self._names_a_session:
            self._refusal = b""
        else:
            self._admit()
        if self._handshake and status not in (307, 308):
            self._session_id = headers.get("mcp-session-id") if status < 300 else None
            self._send_handshake()
        elif self._link and self._link is self._handshake_link:
            self._tap.name_session(self._link, headers.get("mcp-session-id") if status < 300 else None)
        if (issued := headers.get("mcp-session-id")) and issued != self._head.headers.get("mcp-session-id"):
            self._credentials += credentials_in("", [("Mcp-Session-Id", issued)])
        self._decompressor = Decompressor(headers.get("content-encoding", ""))
        self._events = EventFramer() if head.is_event_stream else None

    def on_response_chunk(self, at: Moment, chunk: bytes) -> None:
        if self._refusal is not None:
            self._refusal += chunk
            if len(self._refusal) > _LONGEST_REFUSAL:
                self._judge_refusal(self._refusal, at)
        elif self._post or (self._events and self._head.method == "GET"):
            self._read(chunk, at)

    def on_bytes_lost(self, at: Moment) -> None:
        """The backlog was full, which a `gap` says already."""
        if self._events and not self._post:
            self._events.skip()
        else:
            self._parsing_abandoned = True

    def on_end(self, at: Moment, ending: Ending | None) -> None:
        """`ending` is None where the response came to its proper end."""
        self._stop_holding_handshake()
        if self._uploading and ending is not CLIENT_LEFT:
            self._give_up_reading("a request that was cut short", at)
        if self._handshake and self._status not in (307, 308):
            self._send_handshake()
        if self._refusal is not None:
            self._judge_refusal(self._refusal, at)
        self._admit()
        link = self._link
        if link is None:
            return
        link.open_exchanges -= 1
        link.last_used = at.mono
        if self._post and self._body.size and not self._parsing_abandoned:
            self._receive("server", self._body.take(), at)
        if self._post:
            self._resolve_unanswered(self._post, link, ending, at)
        if self._endpoint is not None:
            self._tap.stream_ended(self._endpoint, link, ending or failure("The server closed the stream."), at)
        elif self._head.method == "DELETE":
            link.leaving = 200 <= self._status < 300 or self._status == 404
            if link.leaving:
                self._tap.session_ended(link, at)
        elif link.closed or (self._status == 404 and self._session_id and self._head.method == "POST"):
            # A 404 says that the session has expired. To a GET, it may only say that there is no such stream.
            self._tap.retire(link)

    # The request.

    def _posted(self, frame: Frame, at: Moment) -> None:
        link = self._tap.endpoints.get(unquote(self._head.path))
        messages = decode(frame)
        if not messages:
            return  # Not MCP: a token request, say.
        body = messages[0].body
        self._method = str(body.get("method"))
        if link is None:
            params = object_at(body, "params")
            revision = revision_of(params) or self._head.headers.get("mcp-protocol-version")
            self._disconnect_means_cancel = is_without_handshake(revision)
            if self._method == "initialize" and not self._session_id:
                self._handshake, self._handshake_link = (frame, params, at), Link("http")
                self._tap.held_requests.hold(self._handshake_link, self, at, self._send_late_handshake)
                return
            link = self._link_for(params)
        self._held_in = link
        self._tap.held_requests.hold(link, self, at, partial(self._admitted, link, frame, at))
        if "id" not in body or "method" not in body:  # A cancel or an answer, which may concern one that is held.
            self._tap.held_requests.admit(link)

    def _admit(self) -> None:
        if self._held_in:
            self._tap.held_requests.admit(self._held_in)
            self._tap.recorder.mask(self._credentials)

    def _admitted(self, link: Link, frame: Frame, at: Moment) -> None:
        self._held_in = None
        self._tap.recorder.mask(self._credentials)
        self._send(link, frame, at)

    @property
    def _names_a_session(self) -> bool:
        # From protocol revision 2026-07-28 on there are no sessions, and a 404 means an unknown method.
        return bool(self._session_id) or "session" in self._head.path.partition("?")[2].lower()

    def _judge_refusal(self, body: bytes, at: Moment) -> None:
        self._refusal = None
        if self._held_in and _NO_SUCH_SESSION.search(body):
            self._rejected(at)
        else:
            self._admit()
            self.on_response_chunk(at, body)

    def _rejected(self, at: Moment) -> None:
        opens_a_stream = self._head.method == "GET" and self._head.accepts_events
        # A request that was rejected only after it was recorded is on record as a call, and ends as a failed one.
        is_probe = self._caller and self._caller.is_probe
        if self._status in AUTH_STATUSES and not (self._post or is_probe) and (self._method or opens_a_stream):
            has_login = self._tap.has_own_login or has_credentials(
                self._head.path.partition("?")[2], self._head.headers
            )
            method = self._method or "unknown"
            self._tap.turned_away(
                self._tap.recorder, method, self._status, at, anonymous=not has_login, caller=self._caller
            )
        if link := self._held_in:
            self._tap.held_requests.drop(link, self)
            if self._status not in AUTH_STATUSES:
                self._tap.retire(link)
        self._held_in = self._handshake = None

    def _send_handshake(self) -> None:
        assert self._handshake
        (frame, params, at), self._handshake = self._handshake, None
        self._send(self._link_for(params), frame, at)

    def _stop_holding_handshake(self) -> None:
        if self._handshake_link:
            self._tap.held_requests.drop(self._handshake_link, self)

    def _send_late_handshake(self) -> None:
        if self._handshake and self._handshake_link:
            (frame, _, at), self._handshake = self._handshake, None
            self._handshake_link.closed = True  # With this exchange, unless the response makes it a session.
            self._tap.recorder.mask(self._credentials)
            self._send(self._handshake_link, frame, at)

    def _send(self, link: Link, frame: Frame, at: Moment) -> None:
        session = self._join(link, at)
        self._body_hash = hash(frame.data)
        self._post = self._tap.resumable.repeat(session, self._body_hash)
        if self._post is None:
            self._post = Post(session)
            self._receive("client", frame, at)

    def _link_for(self, params: Json) -> Link:
        if self._session_id:
            return self._tap.session_link(self._session_id)
        user = self._caller.user if self._caller else None
        return self._tap.link_for(caller_key(params, self._head.headers.get("authorization"), self._address, user))

    def _join(self, link: Link, at: Moment) -> Session:
        self._link = link
        link.open_exchanges += 1
        return self._tap.session_of(link, at)[1]

    # The bodies.

    def _read(self, chunk: bytes, at: Moment) -> None:
        if self._parsing_abandoned or self._decompressor is None:
            return
        for piece in self._decompressor.feed(chunk):
            if self._events is None:
                self._body.add(piece)
                continue
            for event in self._events.feed(piece):
                self._event(event, at)

    def _event(self, event: StreamEvent, at: Moment) -> None:
        if event.name == b"endpoint" and self._link is None:
            reference = without_origin(event.data.data.decode(errors="replace").strip())
            path = without_origin(urljoin("http://proxy" + self._head.path, reference)).partition("#")[0]
            self._credentials += credentials_in(path, ())
            self._endpoint = unquote(path)
            self._tap.endpoints[self._endpoint] = link = Link("sse")
            self._join(link, at)
        is_new = self._post is None or self._tap.resumable.is_new(self._post, event)
        if is_new and event.name == b"message" and event.data.size:
            if self._link is None and decode(event.data):
                self._join(self._link_for({}), at)
            self._receive("server", event.data, at)

    def _receive(self, sender: Sender, frame: Frame, at: Moment) -> None:
        link = self._link
        if link and sender == "server" and not self._post:
            self._tap.held_requests.admit(link)  # On a session's own stream, it may overtake the status of a POST.
            self._tap.recorder.mask(self._credentials)
        if link and link.session and self._tap.is_open(link):
            traceparent = self._head.headers.get("traceparent")
            self._tap.recorder.receive(
                link.session, sender, frame, at, self._post or ANY_EXCHANGE, traceparent, caller=self._caller
            )

    def _give_up_reading(self, reason: str, at: Moment) -> None:
        if not self._parsing_abandoned:
            self._parsing_abandoned = True
            session_id = self._link.session.origin.session_id if self._link and self._link.session else None
            self._tap.recorder.gap(1, f"could not read {reason}", at, session_id)
        if self._link and self._link.session and not self._post:
            self._link.session.missed_messages()

    # The end.

    def _resolve_unanswered(self, post: Post, link: Link, ending: Ending | None, at: Moment) -> None:
        """Decides what becomes of the requests that this connection leaves unanswered."""
        resumable = self._tap.resumable
        post.connections -= 1
        if post.connections:
            return
        if self._status in (307, 308) and self._head.method == "POST" and ending in (None, CLIENT_LEFT):
            post.redirected_body = self._body_hash
            resumable.wait(post, failure("The client did not follow the server's redirect."), _TIME_TO_REACT, at)
        elif not post.session.awaits_reply(post) or (link.transport == "sse" and self._may_be_accepted(ending)):
            resumable.forget(post)
        elif self._parsing_abandoned and self._status < 300:
            resumable.forget(post)
            post.session.exchange_unread(post)
        elif link.leaving:
            resumable.end(post, CLIENT_LEFT, at)
        elif ending is CLIENT_LEFT and self._status < 300 and self._disconnect_means_cancel:
            resumable.end(post, Ending("cancelled"), at)
        elif ending is CLIENT_LEFT and self._status < 300:
            # Before revision 2026-07-28 a dropped connection is no cancel, though one may be on its way.
            resumable.wait(post, ending, _TIME_TO_RESUME if post.events else _TIME_TO_REACT, at)
        elif post.events and not self._disconnect_means_cancel and self._status != 404:
            resumable.wait(post, self._failure(ending), _TIME_TO_RESUME if self._events else _TIME_TO_REACT, at)
        else:
            resumable.end(post, self._failure(ending), at)

    def _may_be_accepted(self, ending: Ending | None) -> bool:
        return 200 <= self._status < 300 or (not self._status and ending is CLIENT_LEFT)

    def _failure(self, ending: Ending | None) -> Ending:
        if ending and ending is not CLIENT_LEFT:
            return ending
        if self._events and self._status < 300:
            return failure("The server closed the stream without a reply.")
        return failure(f"HTTP {self._status} {responses.get(self._status, '')}".strip() + ", with no JSON-RPC reply.")
