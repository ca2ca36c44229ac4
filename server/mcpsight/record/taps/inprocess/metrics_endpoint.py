"""The metrics of every instrumented server in this process, and the two ways in which they are served."""

import functools
import os
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import anyio.to_thread
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from mcpsight.events import Event
from mcpsight.record.metrics import Metrics
from mcpsight.record.metrics_access import REFUSAL, may_read_metrics
from mcpsight.record.metrics_of_workers import WorkerMetrics, supervisor_pid, warn_of_unshared_metrics
from mcpsight.record.stderr import warn
from mcpsight.record.taps.inprocess.identify import Headers
from mcpsight.record.taps.worker import BATCH_DELAY, WORKER
from mcpsight.settings import Settings

_SHARE_INTERVAL = 0.1


class MetricsEndpoint:
    def __init__(self) -> None:
        self._settings: Settings | None = None
        self._own_ports: set[tuple[str, int]] = set()
        self._reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_parent=self._note_fork, after_in_child=self._reset)

    def _reset(self) -> None:
        self.metrics = Metrics()
        self._app_port: int | None = None
        self._has_forked = False
        self._workers: WorkerMetrics | None = None
        self._share_at: float | None = None
        """Set while there are counts that the other workers do not have."""

    def _note_fork(self) -> None:
        self._has_forked = True

    def set_up(self, settings: Settings) -> None:
        self._settings = self._settings or settings

    def request_came(self, scope: Scope) -> None:
        self._app_port = self._app_port or port_of(scope)
        if self._workers is None and self._settings and (supervisor := supervisor_pid()):
            self._workers = WorkerMetrics(self._settings, supervisor)

    # On the worker's thread.

    def observe(self, event: Event) -> None:
        self.metrics.observe(event)
        if self._workers and self._share_at is None:
            self._share_at = time.monotonic() + _SHARE_INTERVAL

    @property
    def poll_interval(self) -> float | None:
        return None if self._share_at is None else _SHARE_INTERVAL

    def share_if_due(self) -> None:
        if self._share_at is not None and time.monotonic() >= self._share_at:
            self.share()

    def share(self) -> None:
        self._share_at = None
        if self._workers:
            try:
                self._workers.share(self.metrics, os.getpid(), self._app_port)
            except OSError as error:
                warn_of_unshared_metrics(error)

    # For a scrape.

    def add_to(self, app: Any, path: str, settings: Settings) -> None:
        """Answers only where the app would say 404, so it hides no route, whenever that is added."""
        not_found = app.router.default

        @functools.wraps(not_found)
        async def metrics_or_not_found(scope: Scope, receive: Receive, send: Send) -> None:
            paths = path, scope.get("root_path", "") + path
            if scope.get("method") not in ("GET", "HEAD") or scope["path"] not in paths:
                await not_found(scope, receive, send)
                return
            address = (scope.get("client") or [None])[0]
            answer = functools.partial(self._answer, settings, address, Headers(scope), port_of(scope))
            status, content_type, body = await anyio.to_thread.run_sync(answer)
            await Response(body, status, {"Content-Type": content_type})(scope, receive, send)

        app.router.default = metrics_or_not_found

    def serve_on(self, host: str, port: int, settings: Settings) -> None:
        if (host, port) in self._own_ports:
            return
        self._own_ports.add((host, port))

        def app(environ: dict[str, Any], start_response: Callable[..., object]) -> Iterable[bytes]:
            headers = {key[5:].lower().replace("_", "-"): text for key, text in environ.items() if key[:5] == "HTTP_"}
            status, content_type, body = self._answer(settings, environ["REMOTE_ADDR"], headers, self._app_port)
            start_response("200 OK" if status == 200 else "403 Forbidden", [("Content-Type", content_type)])
            return [body]

        try:
            _serve(host, port, app)
        except OSError as error:
            # A client may start a second copy of a stdio server. Among workers, the first serves for all.
            if supervisor_pid() is None:
                warn(f"cannot serve metrics on port {port}: {error.strerror}. Calls are still recorded.")

    def _answer(
        self, settings: Settings, address: str | None, headers: Mapping[str, str], port: int | None
    ) -> tuple[int, str, bytes]:
        """The status, content type and body."""
        if not may_read_metrics(settings, address, headers):
            return 403, "text/plain", REFUSAL.encode()
        from prometheus_client.exposition import choose_encoder  # Many servers are never scraped.

        encode, content_type = choose_encoder(headers.get("accept", ""))
        return 200, content_type, encode(self._registry(port))

    def _registry(self, port: int | None) -> Any:
        WORKER.catch_up()
        supervisor = supervisor_pid()
        if self._has_forked and not self.metrics.series:  # gunicorn's master, with --preload.
            supervisor = os.getpid()
        if supervisor and self._settings:
            time.sleep(BATCH_DELAY + 2 * _SHARE_INTERVAL)  # For each worker to share the calls that it has answered.
            try:
                return WorkerMetrics(self._settings, supervisor).registry(port)
            except OSError as error:
                warn_of_unshared_metrics(error)
        return self.metrics.registry


def _serve(host: str, port: int, app: Any) -> None:
    import socket
    from wsgiref.simple_server import WSGIRequestHandler, make_server

    from prometheus_client.exposition import ThreadingWSGIServer

    class Server(ThreadingWSGIServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

    class QuietHandler(WSGIRequestHandler):
        def log_message(self, *_: object) -> None:
            pass

    server = make_server(host, port, app, Server, QuietHandler)
    threading.Thread(target=server.serve_forever, name="mcpsight-metrics", daemon=True).start()


def port_of(scope: Scope) -> int | None:
    port = (scope.get("server") or (None, None))[1]
    return int(port) if port else None  # granian gives it as text.


ENDPOINT = MetricsEndpoint()
