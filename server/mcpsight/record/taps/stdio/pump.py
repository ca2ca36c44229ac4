"""Moves one byte stream from a pipe to a pipe, and offers a copy on the way."""

import os
import select
import threading
from collections.abc import Callable

_STDERR = 2
_QUIET = 0.2
# A larger buffer would be mapped and unmapped for every read, which costs more than the read.
_CHUNK = 64 * 1024
# More than a pipe holds, so whatever comes past it is not from the server that has exited.
_LEFT_IN_PIPE = 2 * 1024 * 1024


def shut(descriptor: int) -> None:
    """Closes a pipe but keeps its number taken, since another thread may be about to use it."""
    nothing = os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, descriptor, inheritable=False)
    os.close(nothing)


def occupy_closed_streams() -> None:
    """Otherwise a pipe of ours would get the number of a closed stdin, stdout or stderr, and its traffic."""
    while (nothing := os.open(os.devnull, os.O_RDWR)) <= _STDERR:
        os.set_inheritable(nothing, True)
    os.close(nothing)


class Pump(threading.Thread):
    """Moves one stream. The copy is queued first, or a fast reply could overtake its request."""

    def __init__(
        self,
        source: int,
        target: int,
        copy: Callable[[bytes], None],
        on_end: Callable[[], None] = lambda: None,
        on_refusal: Callable[[], None] = lambda: None,
    ) -> None:
        super().__init__(daemon=True)
        self._source, self._target = source, target
        self._copy, self._on_end, self._on_refusal = copy, on_end, on_refusal
        self._moved = 0
        self._writing = False
        self.start()

    def run(self) -> None:
        while chunk := self._read():
            self._writing = True
            self._moved += len(chunk)
            self._copy(chunk)
            try:
                self._write(chunk)
            except OSError:
                shut(self._target)
                self._on_refusal()
            self._writing = False
        self._on_end()

    def drain(self, keep_waiting: Callable[[], bool]) -> None:
        """Waits for what an exited server wrote. A daemon that it started may hold the pipe for ever."""
        limit = self._moved + _LEFT_IN_PIPE
        before = -1
        while self.is_alive() and self._moved < limit and (self._moved != before or (self._writing and keep_waiting())):
            before = self._moved
            self.join(_QUIET)

    def _read(self) -> bytes:
        while True:
            try:
                return os.read(self._source, _CHUNK)
            except BlockingIOError:  # Some clients hand over non-blocking pipes.
                select.select([self._source], [], [])
            except OSError:
                return b""

    def _write(self, chunk: bytes | memoryview) -> None:
        while True:
            try:
                written = os.write(self._target, chunk)
            except BlockingIOError:
                select.select([], [self._target], [])
                continue
            if written == len(chunk):
                return
            chunk = memoryview(chunk)[written:]
