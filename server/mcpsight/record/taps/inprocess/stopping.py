"""Writes the backlog before the process ends, and then lets it end just as it would have without us.

TERM and HUP are heard through `faulthandler`, which writes to a pipe when one comes. A Python handler would not do: the
server would find it where it expects the default, only the main thread could set it, and a long query would hold it up.
"""

import atexit
import faulthandler
import os
import selectors
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial, wraps
from types import FrameType
from typing import Any

from mcpsight.record.taps.inprocess.courier import COURIER

# By default these end a process at once, with no `atexit`. Windows delivers neither.
_FATAL = () if sys.platform == "win32" else (signal.SIGTERM, signal.SIGHUP)
# The SDKs' clients send KILL two seconds after TERM.
_TIME_AFTER_A_SIGNAL = 1.4

_pipes: dict[int, int] = {}
"""For each signal that we hear, the end that is written to."""
_forking = threading.local()


def guard() -> None:
    """Hears the signals that the server leaves at their default. A handler that it sets later takes our place."""
    for number in _FATAL:
        # Process 1, as in a container, ignores a signal for which it has no handler.
        if signal.getsignal(number) == signal.SIG_DFL and os.getpid() != 1:
            with suppress(OSError, RuntimeError):  # No descriptor or thread to spare.
                _hear(number)


def guard_stdio_server() -> None:
    guard()
    if threading.current_thread() is not threading.main_thread():
        return
    for number in _FATAL:
        # A stdio server's own handler often calls os._exit, since the thread that reads stdin holds up any other exit.
        handler = signal.getsignal(number)
        if callable(handler) and getattr(handler, "func", None) is not _write_first:
            signal.signal(number, partial(_write_first, handler))


@cache
def guard_uvicorn() -> None:
    """Once it has stopped, uvicorn puts the default handler back and raises the signal again."""
    import uvicorn

    shutdown = uvicorn.Server.shutdown

    @wraps(shutdown)
    async def shutdown_and_finish(server: uvicorn.Server, *args: Any, **kwargs: Any) -> None:
        await shutdown(server, *args, **kwargs)
        if getattr(server, "_captured_signals", None):
            COURIER.finish()

    uvicorn.Server.shutdown = shutdown_and_finish  # type: ignore[assignment]


def _write_first(handler: Callable[[int, FrameType | None], object], number: int, frame: FrameType | None) -> None:
    COURIER.drain().wait(_TIME_AFTER_A_SIGNAL)
    handler(number, frame)


def _hear(number: int) -> None:
    assert sys.platform != "win32"
    if number not in _pipes:
        reader, writer = os.pipe()
        os.set_blocking(writer, False)
        threading.Thread(target=_finish_and_die, args=(number, reader), name="mcpsight-signal", daemon=True).start()
        _pipes[number] = writer
    faulthandler.unregister(number)  # Otherwise it would not notice that the server has reset the signal since.
    faulthandler.register(number, _pipes[number], all_threads=False)


def _finish_and_die(number: int, reader: int) -> None:
    assert sys.platform != "win32"
    # Where gevent has made threads into greenlets, to wait in `os.read` would stop the whole server.
    with selectors.DefaultSelector() as selector:
        selector.register(reader, selectors.EVENT_READ)
        selector.select()
    if os.read(reader, 1):
        COURIER.is_dying = True
        try:
            COURIER.finish(_TIME_AFTER_A_SIGNAL)
        finally:
            faulthandler.unregister(number)
            os.kill(os.getpid(), number)


if sys.platform != "win32":

    def _before_fork() -> None:
        """Until the child has let go of the pipes, a signal to it would end its parent."""
        _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, _FATAL)

    def _after_fork() -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)

    def _after_fork_in_child() -> None:
        for number in _pipes:
            if signal.getsignal(number) == signal.SIG_DFL:
                faulthandler.unregister(number)
        _pipes.clear()
        _after_fork()

    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork_in_child)

atexit.register(COURIER.finish)
