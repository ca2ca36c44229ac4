"""The proxy's process: its listener, `/metrics`, and how it stops."""

import asyncio
import logging
import signal
import socket
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import partial

from prometheus_client.exposition import choose_encoder

from mcpsight.record.metrics import Metrics
from mcpsight.record.metrics_access import REFUSAL, may_read_metrics
from mcpsight.record.stderr import warn
from mcpsight.record.taps.http.exchange import failure
from mcpsight.record.taps.http.guard import Guard
from mcpsight.record.taps.http.reachability import Reachability
from mcpsight.record.taps.http.refusals import Answer
from mcpsight.record.taps.http.relay import ClientConnection, Relay
from mcpsight.record.taps.http.route import Router
from mcpsight.record.taps.http.tap import HttpTap
from mcpsight.record.taps.http.target import ProxyTarget
from mcpsight.record.taps.http.upstream import Pool
from mcpsight.record.taps.http.wire import RequestHead
from mcpsight.record.taps.worker import WORKER
from mcpsight.settings import Settings

_TIME_TO_STOP = 2.0
_OPEN_FILES = 65536


def serve(
    target: ProxyTarget,
    gateway: ProxyTarget | None,
    listener: socket.socket,
    name: str | None,
    allowed_hosts: Iterable[str],
    settings: Settings,
) -> None:
    logging.basicConfig(level=logging.ERROR, handlers=[_ClassOnly()])
    _allow_many_connections()
    # The event loop needs the interpreter's lock back after each system call. By default it would wait 5 ms for it.
    sys.setswitchinterval(0.00005)
    metrics = Metrics()
    tap = HttpTap(target, name, settings, metrics)
    route, pool = Router(target, gateway, Guard(allowed_hosts), tap.via.name), Pool(target, gateway)
    relay = Relay(route, pool, tap, Reachability(pool, tap), partial(_scrape, metrics, settings), set())
    with suppress(KeyboardInterrupt):
        asyncio.run(_serve(listener, relay))
    WORKER.finish()


def _scrape(metrics: Metrics, settings: Settings, request: RequestHead, address: str | None) -> Answer:
    if not may_read_metrics(settings, address, request.headers):
        return Answer(403, REFUSAL.encode(), "text/plain")
    WORKER.catch_up()
    encode, content_type = choose_encoder(request.headers.get("accept", ""))
    return Answer(200, encode(metrics.registry), content_type)


async def _serve(listener: socket.socket, relay: Relay) -> None:
    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    with suppress(NotImplementedError):  # On Windows, Ctrl-C cancels this task instead.
        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, stop.set)
    server = await loop.create_server(partial(ClientConnection, relay), sock=listener, backlog=2048)
    checks = asyncio.create_task(relay.reachability.watch())
    try:
        await stop.wait()
    finally:
        checks.cancel()
        server.close()
        await _let_requests_end(relay.clients)


async def _let_requests_end(clients: set[ClientConnection]) -> None:
    deadline = time.monotonic() + _TIME_TO_STOP
    while clients and time.monotonic() < deadline:
        for client in clients:
            client.close_when_idle()
        await asyncio.sleep(0.01)
    for client in clients:
        if client.transfer:
            client.transfer.break_off(failure("The proxy was stopped."))


class _ClassOnly(logging.Handler):
    """The event loop's own log lines quote what a peer sent."""

    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info[1] if record.exc_info else None
        cause = error.strerror if type(error) is OSError else type(error).__name__ if error else record.name
        warn(f"a request failed ({cause}). If its client sends valid HTTP, please report that.")


def _allow_many_connections() -> None:
    """Each open stream takes two files, and a shell's limit is often 256 or 1,024."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        for wanted in (_OPEN_FILES, 10240, hard):  # 10,240 is the most that some versions of macOS allow.
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
                return
