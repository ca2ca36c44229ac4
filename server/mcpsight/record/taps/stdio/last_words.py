"""Keeps what a server printed on stderr in its last moments, to explain a crash."""

import time
from collections import deque

_CHUNKS, _CHUNK_BYTES, _MOST_BYTES, _SECONDS = 128, 16 * 1024, 64 * 1024, 5.0


class LastWords:
    def __init__(self) -> None:
        self._chunks: deque[tuple[float, bytes]] = deque(maxlen=_CHUNKS)

    def add(self, chunk: bytes) -> None:
        self._chunks.append((time.monotonic(), chunk[-_CHUNK_BYTES:]))

    def recent(self) -> bytes:
        since = time.monotonic() - _SECONDS
        return b"".join(chunk for when, chunk in self._chunks.copy() if when >= since)[-_MOST_BYTES:]
