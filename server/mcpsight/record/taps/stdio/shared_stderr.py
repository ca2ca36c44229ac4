"""The client's stderr, which the server and the recorder share."""

import os
import threading
import time
from collections import deque
from contextlib import suppress

from mcpsight.record.taps.stdio.streams import STDERR, STDOUT, write_all

_CHUNKS, _CHUNK_BYTES, _MOST_BYTES, _SECONDS = 128, 16 * 1024, 64 * 1024, 5.0


class SharedStderr:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._is_mid_line = False
        self._recent: deque[tuple[float, bytes]] = deque(maxlen=_CHUNKS)
        errors = os.fstat(STDERR)
        # As after `2>&1`. Windows gives all pipes the inode 0.
        self.carries_protocol = (
            errors.st_ino != 0 and not os.isatty(STDERR) and os.path.samestat(errors, os.fstat(STDOUT))
        )

    def pass_on(self, chunk: bytes) -> None:
        """From the server."""
        self._recent.append((time.monotonic(), chunk[-_CHUNK_BYTES:]))
        with self._lock:
            self._is_mid_line = not chunk.endswith(b"\n")
            write_all(STDERR, chunk)

    def add_lines(self, lines: bytes) -> None:
        """From us. They begin on a new line even if the server has not finished its own."""
        if self.carries_protocol:
            return
        with self._lock, suppress(OSError):
            write_all(STDERR, b"\n" * self._is_mid_line + lines)
            self._is_mid_line = False

    def stderr_tail(self) -> bytes:
        """What the server printed in its last moments, which may explain a crash."""
        since = time.monotonic() - _SECONDS
        return b"".join(chunk for when, chunk in self._recent.copy() if when >= since)[-_MOST_BYTES:]
