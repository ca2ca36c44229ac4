"""`/metrics` for every recorded server, counted from the files."""

import socket
import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from http import HTTPStatus
from http.server import ThreadingHTTPServer
from typing import Any

import msgspec
from prometheus_client import MetricsHandler

from mcpsight.loopback import names_loopback
from mcpsight.model.assembly import Assembler
from mcpsight.record.metrics import IN_FLIGHT, Metrics, Series
from mcpsight.settings import Settings
from mcpsight.watch.base import Progress, Seen, Sink
from mcpsight.watch.state import Complain

# The calls of a killed recorder never end.
_IN_FLIGHT_FOR = 3600


class _State(Progress):
    series: list[Series] = msgspec.field(default_factory=list)


class FileMetrics(Sink[_State]):
    """Its counts are saved with its position, so neither a restart nor `prune` makes them jump."""

    name = "metrics"

    def __init__(self, settings: Settings, complain: Complain) -> None:
        super().__init__(settings, _State(), complain)
        self.metrics = Metrics(self.state.series)
        self.is_current = False

    def recalls_from(self, now: float) -> float:
        """So that the reader knows which calls are still open."""
        return now - _IN_FLIGHT_FOR

    def take(self, events: Iterator[Seen], now: float) -> None:
        count = self.metrics.count
        for (_, event), seen in events:
            if seen is not None:
                count(event)

    def caught_up(self, now: float, assembler: Assembler) -> None:
        running = (call for call in assembler.unended() if now - call.time < _IN_FLIGHT_FOR and not call.history)
        counts: Counter[tuple[str, ...]] = Counter(
            (IN_FLIGHT, *self.metrics.labels(call.server, call.label)) for call in running
        )
        for key in {*counts, *_in_flight(self.metrics.series)}:
            self.metrics.series[key] = [counts[key]]
        self.is_current = True

    def save(self) -> None:
        self.state.series = list(self.metrics.series.items())
        super().save()

    def serve(self, listener: socket.socket) -> None:
        sink = self

        class Handler(MetricsHandler):
            registry = self.metrics.registry
            timeout = 10

            def do_GET(self) -> None:  # noqa: N802
                if not names_loopback(self.headers.get("Host", "")):
                    self.send_error(HTTPStatus.MISDIRECTED_REQUEST)
                elif not sink.is_current:  # Counting up through old files would look like a burst of calls.
                    self.send_error(HTTPStatus.SERVICE_UNAVAILABLE, "Still reading the recordings")
                else:
                    super().do_GET()

        class Server(ThreadingHTTPServer):
            def handle_error(self, *_: Any) -> None:
                """A scraper that hangs up is no news."""

        server = Server(listener.getsockname(), Handler, bind_and_activate=False)
        server.socket.close()
        server.socket = listener
        threading.Thread(target=server.serve_forever, daemon=True).start()


def _in_flight(keys: Iterable[tuple[str, ...]]) -> list[tuple[str, ...]]:
    return [key for key in keys if key[0] == IN_FLIGHT]
