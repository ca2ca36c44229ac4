"""Writes the backlog before the process ends, and then lets it end just as it would have without us."""

import atexit
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable
from functools import cache, partial, wraps
from types import FrameType
from typing import Any

from mcpsight.record.taps.worker import WORKER

# By default these end a process at once, with no `atexit`. Windows delivers neither.
_FATAL = () if sys.platform == "win32" else (signal.SIGTERM, signal.SIGHUP)
# The SDKs' clients send KILL two seconds after TERM.
_TIME_AFTER_A_SIGNAL = 1.4

_wakeup_descriptors: set[int] = set()


def guard() -> None:
    """Takes over the signals that the server leaves at their default. Call it late, once the server has chosen."""
    # Process 1, as in a container, ignores a signal for which it has no handler.
    if threading.current_thread() is threading.main_thread() and os.getpid() != 1:
        for number in _FATAL:
            if signal.getsignal(number) == signal.SIG_DFL:
                signal.signal(number, _finish_and_die)


def guard_stdio_server() -> None:
    guard()
    if threading.current_thread() is not threading.main_thread():
        return
    for number in _FATAL:
        # A stdio server's own handler often calls os._exit, since the thread that reads stdin holds up any other exit.
        handler = signal.getsignal(number)
        if callable(handler) and getattr(handler, "func", handler) not in (_finish_and_die, _write_first):
            signal.signal(number, partial(_write_first, handler))
    if _FATAL and not _wakeup_descriptors:
        _listen_on_a_thread()


@cache
def guard_uvicorn() -> None:
    """Once it has stopped, uvicorn puts the default handler back and raises the signal again."""
    import uvicorn

    shutdown = uvicorn.Server.shutdown

    @wraps(shutdown)
    async def shutdown_and_finish(server: uvicorn.Server, *args: Any, **kwargs: Any) -> None:
        await shutdown(server, *args, **kwargs)
        if getattr(server, "_captured_signals", None):
            WORKER.finish()

    uvicorn.Server.shutdown = shutdown_and_finish  # type: ignore[assignment]


def _finish_and_die(number: int, _: FrameType | None = None) -> None:
    # A later handler of the server's may call the one that it replaced. The default would have done nothing then.
    if signal.getsignal(number) is _finish_and_die:
        WORKER.finish(_TIME_AFTER_A_SIGNAL)
        if threading.current_thread() is threading.main_thread():
            signal.signal(number, signal.SIG_DFL)
        else:  # Where Python refuses to do that.
            import ctypes

            ctypes.CDLL(None).signal(number, ctypes.c_void_p(signal.SIG_DFL))
        os.kill(os.getpid(), number)


def _write_first(handler: Callable[[int, FrameType | None], object], number: int, frame: FrameType | None) -> None:
    WORKER.drain().wait(_TIME_AFTER_A_SIGNAL)
    handler(number, frame)


def _listen_on_a_thread() -> None:
    """Python runs a handler only between two steps of the main thread, where a tool may be in a long database query."""
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    if (taken := signal.set_wakeup_fd(writer.fileno(), warn_on_full_buffer=False)) != -1:
        signal.set_wakeup_fd(taken, warn_on_full_buffer=False)  # The event loop's own.
        reader.close()
        writer.close()
        return
    _wakeup_descriptors.add(writer.detach())

    def listen() -> None:
        while received := reader.recv(1):
            _finish_and_die(received[0])

    threading.Thread(target=listen, name="mcpsight-signals", daemon=True).start()


def _release_in_child() -> None:
    """A forked child has recorded nothing yet, and its signals must not reach its parent's thread."""
    for number in _FATAL:
        if signal.getsignal(number) is _finish_and_die:
            signal.signal(number, signal.SIG_DFL)
    if _wakeup_descriptors and (taken := signal.set_wakeup_fd(-1)) not in _wakeup_descriptors:
        signal.set_wakeup_fd(taken)
    _wakeup_descriptors.clear()


atexit.register(WORKER.finish)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_release_in_child)
