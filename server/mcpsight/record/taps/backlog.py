"""The bounded queue between traffic, which never waits, and recording, which may."""

import threading
import time
from collections import deque
from typing import Generic, TypeVar

Item = TypeVar("Item")

LIMIT_BYTES = 256 * 1024 * 1024
_ITEM_OVERHEAD = 256
_BATCH_BYTES = 1024 * 1024
# Recording starts this long after the traffic, so that it runs in batches and not beside each message.
_LINGER = 0.05


class Backlog(Generic[Item]):
    def __init__(self) -> None:
        self._items: deque[tuple[Item, int]] = deque()
        self._bytes = 0
        self._behind = False
        self._lock = threading.Lock()
        self._filled = threading.Event()
        # Plain attributes, since they are read for every message.
        self._is_announced = False
        self.is_full = False

    def put(self, item: Item, size: int = 0) -> None:
        """Always accepts. Whoever brings traffic checks `is_full` first."""
        size += _ITEM_OVERHEAD
        with self._lock:
            self._items.append((item, size))
            self._bytes += size
            self.is_full = self._bytes >= LIMIT_BYTES
            if not self._is_announced:
                self._is_announced = True
                self._filled.set()

    def take(self, timeout: float | None = None) -> list[Item]:
        """The next batch. Empty if nothing came in time."""
        if not self._behind:
            if not self._filled.wait(timeout):
                return []
            time.sleep(_LINGER)
        batch: list[Item] = []
        with self._lock:
            self._is_announced = False
            self._filled.clear()
            rest = max(0, self._bytes - _BATCH_BYTES)
            while self._bytes > rest:
                item, size = self._items.popleft()
                batch.append(item)
                self._bytes -= size
            self._behind, self.is_full = self._bytes > 0, self._bytes >= LIMIT_BYTES
        return batch
