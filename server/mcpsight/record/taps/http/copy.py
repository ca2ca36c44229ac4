"""Takes the copy of an HTTP exchange on the event loop, for the worker's thread to read."""

from collections.abc import Callable
from functools import partial

from mcpsight.events import Moment
from mcpsight.record.protocol.errors import Ending
from mcpsight.record.taps.harmless import harmless
from mcpsight.record.taps.http.exchange import Exchange, RequestHead
from mcpsight.record.taps.http.headers import Headers
from mcpsight.record.taps.http.tap import HttpTap

# What a waiting exchange holds besides its bytes.
_EXCHANGE_OVERHEAD = 4096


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
