"""Serves `/metrics` and `/healthz`."""

import socket
import threading
from collections.abc import Callable
from http import HTTPStatus
from http.server import ThreadingHTTPServer
from typing import Any

from prometheus_client import CollectorRegistry, MetricsHandler

from mcpsight.loopback import LOOPBACK, names_loopback
from mcpsight.record.metrics_access import REFUSAL, may_read_metrics
from mcpsight.settings import Settings


def serve(
    listener: socket.socket, collectors: CollectorRegistry, settings: Settings, is_ready: Callable[[], bool]
) -> None:
    # A web page can reach this machine's loopback through a name of its own.
    checks_host = listener.getsockname()[0] in LOOPBACK and not settings.metrics_public

    class Handler(MetricsHandler):
        registry = collectors
        timeout = 10

        def do_GET(self) -> None:  # noqa: N802
            if checks_host and not names_loopback(self.headers.get("Host", "")):
                self.send_error(HTTPStatus.MISDIRECTED_REQUEST)
            elif self.path == "/healthz":
                self._answer(HTTPStatus.OK, "ok\n")
            elif not may_read_metrics(settings, self.client_address[0], self.headers.keys()):
                self._answer(HTTPStatus.FORBIDDEN, REFUSAL)
            elif not is_ready():
                self._answer(HTTPStatus.SERVICE_UNAVAILABLE, "Still reading the recordings.\n")
            else:
                super().do_GET()

        def _answer(self, status: HTTPStatus, text: str) -> None:
            self.send_response(status)
            self.send_header("Content-Type", "text/plain; charset=utf-8")
            self.end_headers()
            self.wfile.write(text.encode())

    class QuietServer(ThreadingHTTPServer):
        def handle_error(self, *_: Any) -> None:
            """A scraper that hangs up is no news."""

    server = QuietServer(listener.getsockname(), Handler, bind_and_activate=False)
    server.socket.close()
    server.socket = listener
    threading.Thread(target=server.serve_forever, daemon=True).start()
