"""Keeps the recordings open between views, and knows when they have changed."""

import time
import zlib
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self, TypeVar

from mcpsight import silences
from mcpsight.log.changes import fingerprint
from mcpsight.log.files import ReadError
from mcpsight.query.recordings import Recordings
from mcpsight.query.selection import Selection
from mcpsight.settings import Settings

Answer = TypeVar("Answer")

# Ages move, and calls stay open, even while nothing is recorded.
_STALE_AFTER_SECONDS = 30
_LONG_INDEXING_SECONDS = 2


class RecordingsSource:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._reader = ThreadPoolExecutor(1)
        self._recordings: Recordings | None = None
        self._files_read: str | None = None
        self._indexing: tuple[float, float] | None = None
        """When the indexing began, and the share that is done."""
        self._is_closing = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._is_closing = True
        self._reader.shutdown(cancel_futures=True)
        if self._recordings:
            self._recordings.close()

    def submit(self, read: Callable[[], Answer]) -> Future[Answer]:
        """Runs `read` in the one thread that may call `recordings`."""

        def run() -> Answer:
            try:
                return read()
            finally:
                self._indexing = None

        return self._reader.submit(run)

    def recordings(self, selection: Selection) -> Recordings:
        files = fingerprint(self.settings.logs)
        self._recordings = self._recordings or Recordings([], Selection(), self.settings.home, self._note_progress)
        if files != self._files_read:
            self._recordings.refresh()
            self._files_read = files
        return self._recordings.narrowed(selection)

    @property
    def indexed(self) -> float | None:
        """From 0 to 1 while a long indexing is under way, else None."""
        began, done = self._indexing or (time.monotonic(), 0)
        return done if time.monotonic() - began > _LONG_INDEXING_SECONDS else None

    def version(self) -> str:
        """Differs whenever a view may have changed."""
        now = time.time()
        state = f"{fingerprint(self.settings.logs)} {silences.active(self.settings.home, now)}"
        return f"{zlib.crc32(state.encode(errors='replace'))} {now // _STALE_AFTER_SECONDS:.0f} {self.indexed}"

    def _note_progress(self, done: float) -> None:
        if self._is_closing:
            raise ReadError("the dashboard is closing.")
        self._indexing = None if done == 1 else (self._indexing[0] if self._indexing else time.monotonic(), done)
