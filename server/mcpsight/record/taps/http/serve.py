"""The proxy's process: its listener, `/metrics`, and how it stops."""

import asyncio
import logging
import signal
import socket
import sys
from collections.abc import Iterable
from contextlib import suppress

from aiohttp import web
from prometheus_client.exposition import choose_encoder

from mcpsight.record.metrics import Metrics
from mcpsight.record.stderr import warn
from mcpsight.record.taps.harmless import harmless
from mcpsight.record.taps.http.guard import Guard
from mcpsight.record.taps.http.headers import LIMITS, Passed, keep_bytes_that_are_not_utf8
from mcpsight.record.taps.http.refusals import refuse
from mcpsight.record.taps.http.relay import Relay
from mcpsight.record.taps.http.tap import HttpTap
from mcpsight.record.taps.http.target import Target
from mcpsight.record.taps.via import Via
from mcpsight.record.taps.worker import WORKER
from mcpsight.settings import Settings

# aiohttp waits this long twice for the requests that are open.
_TIME_TO_STOP = 1.0
_OPEN_FILES = 65536


def serve(
    target: Target, listener: socket.socket, name: str | None, allowed_hosts: Iterable[str], settings: Settings
) -> None:
    logging.basicConfig(level=logging.ERROR, handlers=[_ClassOnly()])
    _allow_many_connections()
    keep_bytes_that_are_not_utf8()
    # The event loop needs the interpreter's lock back after each system call. By default it would wait 5 ms for it.
    sys.setswitchinterval(0.0002)
    metrics = Metrics()
    tap = HttpTap(target, name, settings, metrics)
    with harmless:
        tap.start_heartbeat()
    with suppress(KeyboardInterrupt):
        asyncio.run(_serve(target, listener, Guard(allowed_hosts), tap, metrics, Via(settings).new_name()))
    WORKER.finish()


async def _serve(
    target: Target, listener: socket.socket, guard: Guard, tap: HttpTap, metrics: Metrics, via: str
) -> None:
    relay = Relay(target, tap, via)

    async def handle(request: web.Request) -> web.StreamResponse:
        if refusal := guard.refusal(request):
            return refuse(*refusal)
        if request.method == "GET" and request.path == "/metrics" and not target.has_path("/metrics"):
            encode, content_type = choose_encoder(request.headers.get("Accept", ""))
            text = await asyncio.to_thread(encode, metrics.registry)
            return web.Response(body=text, headers={"Content-Type": content_type})
        return await relay.forward(request)

    app = web.Application(handler_args={"auto_decompress": False, **LIMITS})
    app.router.add_route("*", r"/{path:[\s\S]*}", handle)
    app.on_response_prepare.append(Passed.remove_defaults)
    runner = web.AppRunner(app, handler_cancellation=True, access_log=None, shutdown_timeout=_TIME_TO_STOP)
    await runner.setup()
    stop = asyncio.Event()
    with suppress(NotImplementedError):  # On Windows, Ctrl-C cancels this task instead.
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
    try:
        await web.SockSite(runner, listener, backlog=2048).start()
        await stop.wait()
    finally:
        relay.stopping = True
        await runner.cleanup()
        await relay.close()


class _ClassOnly(logging.Handler):
    """The libraries' own log lines quote URLs and headers."""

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
