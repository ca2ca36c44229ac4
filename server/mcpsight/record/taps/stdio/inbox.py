"""Takes the forwarder's records as they come, whatever the disk is doing, so that they survive the forwarder."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable

from mcpsight.record.taps.stdio.records import HEADER, Record
from mcpsight.record.taps.stdio.streams import CHUNK, STDIN, read

_MOST_WAITING_BYTES = 256 * 1024 * 1024
_BATCH_BYTES = 256 * 1024
# We pause between reads, so that each record does not wake us. In a burst, a long pause would let the pipe fill.
_LONG_PAUSE, _SHORT_PAUSE = 0.01, 0.002
# Recording waits for a lull in the traffic, so that it seldom competes with a call for the processor.
_LULL, _LONGEST_WAIT_FOR_LULL = 0.025, 0.25


class Inbox:
    def __init__(self, on_end: Callable[[], None]) -> None:
        self._changed = threading.Condition()
        self._waiting: deque[tuple[float, bytes]] = deque()
        self._last_arrival = 0.0
        self._waiting_bytes = 0
        self._begun = b""
        self._ended = threading.Event()
        threading.Thread(target=self._receive, args=[on_end], daemon=True).start()

    @property
    def is_cut_short(self) -> bool:
        return bool(self._begun)

    def take(self, timeout: float | None) -> list[Record] | None:
        """The next records: none if none came in time, and None at the end."""
        if not self._waiting:
            with self._changed:
                if not self._changed.wait_for(lambda: self._waiting or self._ended.is_set(), timeout):
                    return []
        self._wait_for_lull()
        chunks, size = [self._begun], 0
        with self._changed:
            while self._waiting and size < _BATCH_BYTES:
                chunks.append(self._waiting.popleft()[1])
                size += len(chunks[-1])
            self._waiting_bytes -= size
            self._changed.notify_all()
        return self._records_in(b"".join(chunks)) if size else None

    def _wait_for_lull(self) -> None:
        while self._waiting:
            until = min(self._last_arrival + _LULL, self._waiting[0][0] + _LONGEST_WAIT_FOR_LULL)
            if (left := until - time.monotonic()) <= 0 or self._ended.wait(left):
                return

    def _records_in(self, data: bytes) -> list[Record]:
        found, start = [], 0
        while (body := start + HEADER.size) <= len(data):
            kind, wall, mono, size = HEADER.unpack_from(data, start)
            if body + size > len(data):
                break
            start = body + size
            found.append((kind, wall, mono, data[body:start]))
        self._begun = data[start:]
        return found

    def _receive(self, on_end: Callable[[], None]) -> None:
        gathered = 0
        while chunk := read(STDIN):
            with self._changed:
                self._last_arrival = time.monotonic()
                self._waiting.append((self._last_arrival, chunk))
                self._waiting_bytes += len(chunk)
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._waiting_bytes < _MOST_WAITING_BYTES)
            gathered += len(chunk)
            if len(chunk) < CHUNK // 2 and os.name != "nt":  # On Windows a pipe holds only 4 kB.
                time.sleep(_SHORT_PAUSE if gathered > CHUNK // 4 else _LONG_PAUSE)
                gathered = 0
        with self._changed:
            self._ended.set()
            self._changed.notify_all()
        on_end()
