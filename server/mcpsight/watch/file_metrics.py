"""`/metrics` for every recorded server, counted from the files."""

import socket
import threading
from collections import Counter
from collections.abc import Iterable
from http import HTTPStatus
from http.server import ThreadingHTTPServer
from typing import Any

import msgspec
from prometheus_client import MetricsHandler

from mcpsight.events import CallEvent
from mcpsight.log.lines import TimedEvent
from mcpsight.loopback import names_loopback
from mcpsight.record.metrics import IN_FLIGHT, Metrics, Series
from mcpsight.settings import Settings
from mcpsight.watch.base import Progress, Sink
from mcpsight.watch.state import Complain

# The calls of a killed recorder never end.
_IN_FLIGHT_FOR = 3600


class _State(Progress):
    series: list[Series] = msgspec.field(default_factory=list)
    open: dict[str, tuple[float, str, str]] = msgspec.field(default_factory=dict)


class FileMetrics(Sink[_State]):
    """Its counts are saved with its position, so neither a restart nor `prune` makes them jump."""

    name = "metrics"

    def __init__(self, settings: Settings, complain: Complain) -> None:
        super().__init__(settings, _State(), complain)
        self.metrics = Metrics(self.state.series)
        self.is_current = False

    def take(self, batch: list[TimedEvent], now: float) -> None:
        for time, event in batch:
            self.metrics.count(event)
            if isinstance(event, CallEvent) and now - time < _IN_FLIGHT_FOR:
                key = event.span_id or f"{event.tool_name} {event.request_id}"
                if event.direction == "request":
                    self.state.open[key] = (time, *self.metrics.labels_of(event))
                else:
                    self.state.open.pop(key, None)

    def caught_up(self, now: float) -> None:
        self.state.open = {key: call for key, call in self.state.open.items() if now - call[0] < _IN_FLIGHT_FOR}
        counts = Counter((IN_FLIGHT, *labels) for _, *labels in self.state.open.values())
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
