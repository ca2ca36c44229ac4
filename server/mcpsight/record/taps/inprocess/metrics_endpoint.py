"""The metrics of every instrumented server in this process, and the two ways in which they are served."""

import functools
import os
import pickle
import time
from collections.abc import Iterator
from typing import Any

import anyio.to_thread
from prometheus_client import CollectorRegistry, Metric, start_http_server
from prometheus_client.exposition import choose_encoder
from prometheus_client.registry import Collector
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from mcpsight.record.metrics import Metrics
from mcpsight.record.metrics_of_workers import WorkerMetrics, supervisor_pid, warn_of_own_counts
from mcpsight.record.stderr import warn
from mcpsight.record.taps.inprocess.courier import COURIER
from mcpsight.record.taps.inprocess.notes import HasFellowWorkers
from mcpsight.record.taps.worker import BATCH_DELAY
from mcpsight.settings import Settings


class MetricsEndpoint(Collector):
    def __init__(self) -> None:
        self._settings: Settings | None = None
        self._app_port: int | None = None
        self._has_forked = False
        self._own_ports: set[tuple[str, int]] = set()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_parent=self._note_fork, after_in_child=self._start_afresh)

    def set_up(self, settings: Settings) -> None:
        self._settings = self._settings or settings

    def request_came(self, scope: Scope) -> None:
        self._app_port = self._app_port or port_of(scope)
        if (supervisor := supervisor_pid()) and None not in COURIER.standing:
            COURIER.standing[None] = note = HasFellowWorkers(pickle.dumps(self._settings), supervisor, self._app_port)
            COURIER.send(note)

    def add_to(self, app: Any, path: str) -> None:
        """Answers only where the app would say 404, so it hides no route, whenever that is added."""
        not_found = app.router.default

        @functools.wraps(not_found)
        async def metrics_or_not_found(scope: Scope, receive: Receive, send: Send) -> None:
            is_ours = scope.get("method") in ("GET", "HEAD") and scope["path"] in (
                path,
                scope.get("root_path", "") + path,
            )
            if not is_ours:
                await not_found(scope, receive, send)
                return
            encode, content_type = choose_encoder(Request(scope).headers.get("accept", ""))
            text = await anyio.to_thread.run_sync(lambda: encode(self._registry(port_of(scope))))
            await Response(text, headers={"Content-Type": content_type})(scope, receive, send)

        app.router.default = metrics_or_not_found

    def serve_on(self, host: str, port: int) -> None:
        if (host, port) in self._own_ports:
            return
        self._own_ports.add((host, port))
        registry = CollectorRegistry()
        registry.register(self)
        try:
            start_http_server(port, host, registry)
        except OSError as error:
            # A client may start a second copy of a stdio server. Among workers, the first serves for all.
            if supervisor_pid() is None:
                warn(f"cannot serve metrics on port {port}: {error.strerror}. Calls are still recorded.")

    def collect(self) -> Iterator[Metric]:
        yield from self._registry(self._app_port).collect()

    def _registry(self, port: int | None) -> CollectorRegistry:
        counts, supervisor = COURIER.counts(), supervisor_pid()
        if self._has_forked and not counts:  # gunicorn's master, with --preload.
            supervisor = os.getpid()
        if supervisor and self._settings:
            time.sleep(3 * BATCH_DELAY)  # For the others to share the calls that they have answered by now.
            try:
                return WorkerMetrics(self._settings, supervisor).registry(port)
            except OSError as error:
                warn_of_own_counts(error)
        return Metrics(counts).registry

    def _note_fork(self) -> None:
        self._has_forked = True

    def _start_afresh(self) -> None:
        self._has_forked = False


def port_of(scope: Scope) -> int | None:
    port = (scope.get("server") or (None, None))[1]
    return int(port) if port else None  # granian gives it as text.


ENDPOINT = MetricsEndpoint()
