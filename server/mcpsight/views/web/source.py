"""Keeps the recordings open between views, and knows when they have changed."""

import threading
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Self

from mcpsight.log.files import ReadError, recordings_so_far
from mcpsight.query.recordings import Recordings
from mcpsight.query.selection import Selection
from mcpsight.settings import Settings

# Ages move, and calls stay open, even while nothing is recorded.
_STALE_AFTER_SECONDS = 30


class _ClosingError(Exception):
    """Stops the indexing."""


class Source:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.indexed = 0.0
        """How much of the indexing that is under way is done, from 0 to 1."""
        self.ready = threading.Event()
        self._lock = threading.Lock()
        self._recordings: Recordings | None = None
        self._files_read: str | None = None
        self._is_closing = False

    def __enter__(self) -> Self:
        threading.Thread(target=self._index, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._is_closing = True
        with self._lock:
            if self._recordings:
                self._recordings.close()

    def version(self) -> str:
        """Changes when a view may have."""
        if not self.ready.is_set():
            return f"indexing {self.indexed:.2f}"
        return f"{zlib.crc32(self._files().encode(errors='replace'))} {time.time() // _STALE_AFTER_SECONDS:.0f}"

    @contextmanager
    def opened(self, selection: Selection) -> Iterator[Recordings]:
        with self._lock:
            files = self._files()
            self._recordings = self._recordings or Recordings([], Selection(), self.settings.home, self._advance)
            if files != self._files_read:
                self._recordings.refresh()
                self._files_read = files
            yield self._recordings.narrowed(selection)

    def _files(self) -> str:
        try:
            found = [(file.name, file.stat()) for file in recordings_so_far(self.settings.logs)]
        except (OSError, ReadError) as problem:
            return str(problem)
        return str([(name, status.st_size, status.st_ctime_ns) for name, status in found])

    def _index(self) -> None:
        try:
            # The page that needs a damaged file will say so.
            with suppress(ReadError, _ClosingError), self.opened(Selection()) as recordings:
                recordings.stretches()
        finally:
            self.ready.set()

    def _advance(self, done: float) -> None:
        if self._is_closing:
            raise _ClosingError
        self.indexed = done
