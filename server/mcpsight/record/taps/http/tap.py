"""Takes copies of HTTP exchanges on the event loop, and keeps their sessions on a thread of its own."""

from collections.abc import Callable
from functools import partial

from mcpsight.events import Event, Moment
from mcpsight.record.protocol.errors import Ending
from mcpsight.record.protocol.observer import Exit
from mcpsight.record.protocol.pairing import ANY_EXCHANGE
from mcpsight.record.recorder import Recorder
from mcpsight.record.taps.harmless import harmless
from mcpsight.record.taps.http.credentials import credentials_in
from mcpsight.record.taps.http.exchange import CLIENT_LEFT, Exchange, RequestHead
from mcpsight.record.taps.http.headers import Headers
from mcpsight.record.taps.http.target import Target
from mcpsight.record.taps.http.unanswered import Unanswered
from mcpsight.record.taps.threaded import Link, ThreadedTap
from mcpsight.settings import Settings

_MAX_SESSIONS = 10_000
# What a waiting exchange holds besides its bytes.
_EXCHANGE_OVERHEAD = 4096


class HttpTap(ThreadedTap):
    def __init__(self, target: Target, name: str | None, settings: Settings, listener: Callable[[Event], None]) -> None:
        # One host may have many servers, so an unnamed one's earlier tools are looked up by its path too.
        known_as = [target.origin + target.url.raw_path]
        recorder = partial(
            Recorder, name or target.address, settings, command=known_as, known_by_name=bool(name), listener=listener
        )
        super().__init__("proxy", recorder, _MAX_SESSIONS)
        self.credentials = credentials_in(target.url.raw_path_qs, [("Authorization", target.authorization or "")])
        self.unanswered = Unanswered()
        self.endpoints: dict[str, Link] = {}
        """The HTTP+SSE sessions, by the path and query to which each posts."""

    def session_link(self, session_id: str) -> Link:
        return self.link_for(("session", hash(session_id)), "http")

    def session_ended(self, link: Link, at: Moment) -> None:
        if link.session:
            self.unanswered.give_up_all(at, link.session)
        self.end(link, None, at)

    def stream_ended(self, endpoint: str, link: Link, ending: Ending, at: Moment) -> None:
        """An HTTP+SSE session ends with its stream. That is no `crash`: anything on the way may have cut it."""
        if self.endpoints.get(endpoint) is link:
            del self.endpoints[endpoint]
        if link.session and ending is not CLIENT_LEFT:
            link.session.exchange_ended(ANY_EXCHANGE, ending, at)
        self.session_ended(link, at)

    def end(self, link: Link, failure: Exit | None, at: Moment) -> None:
        super().end(link, failure, at)
        link.session = None  # The link itself stays in the table until newer ones push it out.

    def advance(self, at: Moment) -> None:
        self.unanswered.advance(at)
        super().advance(at)

    def _patience(self) -> float | None:
        return self.unanswered.patience or super()._patience()

    def _finish(self) -> None:
        self.unanswered.give_up_all(Moment.now())
        super()._finish()


class Copy:
    """The event loop's handle on one exchange. Each method queues a step, and none waits or raises."""

    def __init__(self, tap: HttpTap, head: RequestHead, body: bytes | None) -> None:
        self._tap = tap
        self._exchange: Exchange | None = None
        self._losing = False
        with harmless:
            if head.method in ("POST", "GET", "DELETE"):
                self._exchange = Exchange(tap, head)
                size = _EXCHANGE_OVERHEAD + len(head.path) + sum(map(len, head.headers.values())) + len(body or b"")
                if not self._queue(size, Exchange.on_request, body):
                    self._exchange = None

    def request_chunk(self, chunk: bytes) -> None:
        self._queue_bytes(Exchange.on_request_chunk, chunk)

    def request_end(self) -> None:
        self._queue(0, Exchange.on_request_end)

    def response(self, status: int, headers: Headers) -> None:
        self._queue(0, Exchange.on_response, status, headers)

    def response_chunk(self, chunk: bytes) -> None:
        self._queue_bytes(Exchange.on_response_chunk, chunk)

    def end(self, ending: Ending | None) -> None:
        """Only the first counts."""
        self._queue(0, Exchange.on_end, ending)
        self._exchange = None

    def _queue_bytes(self, step: Callable[..., None], chunk: bytes) -> None:
        if chunk:
            was_losing, self._losing = self._losing, not self._queue(len(chunk), step, chunk)
            if self._losing and not was_losing:
                self._queue(0, Exchange.on_bytes_lost)

    def _queue(self, size: int, step: Callable[..., None], *details: object) -> bool:
        with harmless:
            if self._exchange:
                return self._tap.submit(partial(self._exchange.run, step, Moment.now(), *details), size)
        return False
