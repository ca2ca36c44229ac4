"""Moves one byte stream, on a thread of its own."""

from __future__ import annotations

import threading

from mcpsight.record.taps.stdio.streams import read

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_QUIET = 0.2
# More than a pipe holds, so whatever comes past it is not from the server that has exited.
_LEFT_IN_PIPE = 2 * 1024 * 1024


class Pump(threading.Thread):
    def __init__(
        self,
        source: int,
        write: Callable[[bytes], None],
        on_end: Callable[[], None],
        on_refusal: Callable[[], None],
    ) -> None:
        super().__init__(daemon=True)
        self._source, self._write = source, write
        self._on_end, self._on_refusal = on_end, on_refusal
        self._moved = 0
        self._is_writing = False
        self.start()

    def run(self) -> None:
        source, write = self._source, self._write
        while chunk := read(source):
            self._is_writing = True
            try:
                write(chunk)
            except OSError:
                return self._on_refusal()
            self._moved += len(chunk)
            self._is_writing = False
        return self._on_end()

    def drain(self, waits_for_reader: Callable[[], bool], has_more: Callable[[], bool]) -> None:
        """Waits for what an exited server wrote. A child of the server may hold the pipe open for ever."""
        limit = self._moved + _LEFT_IN_PIPE
        while self._moved < limit:
            before = self._moved
            self.join(_QUIET)
            if not self.is_alive():
                return
            if self._moved == before and not (waits_for_reader() if self._is_writing else has_more()):
                return
