"""Takes the copy of an HTTP exchange on the event loop, for the worker's thread to read."""

from collections.abc import Callable
from functools import partial

from mcpsight.events import Moment
from mcpsight.record.protocol.errors import Ending
from mcpsight.record.taps.harmless import harmless
from mcpsight.record.taps.http.exchange import Exchange
from mcpsight.record.taps.http.tap import HttpTap
from mcpsight.record.taps.http.wire import RequestHead, ResponseHead
from mcpsight.record.taps.worker import WORKER

# What a waiting exchange holds besides its bytes.
_EXCHANGE_OVERHEAD = 4096
# Reading a larger exchange takes long enough for its client to feel the wait.
_MOST_BYTES_TO_WAIT_FOR = 64 * 1024


class ExchangeCopy:
    """Each method queues a step, and none raises. Nothing is copied before `request` or after the end."""

    def __init__(self, tap: HttpTap) -> None:
        self._tap = tap
        self._exchange: Exchange | None = None
        self._losing = False
        self._bytes = 0

    def request(self, at: Moment, head: RequestHead, address: str | None, body: bytes | None) -> None:
        with harmless:
            if head.method in ("POST", "GET", "DELETE") and not self._tap.is_recorded_already(head):
                self._exchange = Exchange(self._tap, head, address)
                size = _EXCHANGE_OVERHEAD + len(head.path) + 3 * len(head.passed) + len(body or b"")
                if not self._queue(size, Exchange.on_request, at, body):
                    self._exchange = None

    def request_chunk(self, at: Moment, chunk: bytes) -> None:
        self._queue_bytes(Exchange.on_request_chunk, at, chunk)

    def request_end(self, at: Moment) -> None:
        self._queue(0, Exchange.on_request_end, at)

    def response(self, at: Moment, head: ResponseHead | None, chunk: bytes, is_last: bool) -> None:
        is_recorded = self._exchange is not None
        if head:
            self._queue(0, Exchange.on_response, at, head)
        self._queue_bytes(Exchange.on_response_chunk, at, chunk)
        if is_last:
            self.end(at, None)
        if is_recorded and chunk and self._bytes < _MOST_BYTES_TO_WAIT_FOR:
            with harmless:
                WORKER.write_through()

    def end(self, at: Moment, ending: Ending | None) -> None:
        self._queue(0, Exchange.on_end, at, ending)
        self._exchange = None

    def _queue_bytes(self, step: Callable[..., None], at: Moment, chunk: bytes) -> None:
        if chunk:
            was_losing, self._losing = self._losing, not self._queue(len(chunk), step, at, chunk)
            if self._losing and not was_losing:
                self._queue(0, Exchange.on_bytes_lost, at)

    def _queue(self, size: int, step: Callable[..., None], at: Moment, *details: object) -> bool:
        self._bytes += size
        with harmless:
            if self._exchange:
                return self._tap.submit(partial(self._exchange.run, step, at, *details), size)
        return False
