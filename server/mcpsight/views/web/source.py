"""Keeps the recordings open between views, and knows when they have changed."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

from mcpsight.log.files import ReadError, recordings_so_far
from mcpsight.query.recordings import Recordings
from mcpsight.query.selection import Selection

Filters = tuple[str | None, str | None, str | None, str | None]
"""Since, until, server and tool, as typed."""

_REST_PER_SECOND_OF_LOADING = 5
_AN_AGE_MOVES_EVERY = 60


class Source:
    def __init__(self, home: Path) -> None:
        self.logs = home / "logs"
        self._home = home
        self._lock = threading.Lock()
        self._recordings: Recordings | None = None
        self._rest_until = 0.0
        self._version: object = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._recordings:
            self._recordings.close()

    def version(self, filters: Filters) -> object:
        """Changes when a view would. After a long load it holds still for a while, to spare the machine."""
        if time.monotonic() >= self._rest_until:
            with suppress(OSError, ReadError):
                self._version = [(file, file.stat().st_size) for file in recordings_so_far(self.logs)]
        return self._version, any(filters[:2]) and time.time() // _AN_AGE_MOVES_EVERY

    @contextmanager
    def opened(self, filters: Filters) -> Iterator[Recordings]:
        with self._lock:
            began = time.monotonic()
            self._recordings = self._recordings or Recordings([], Selection(), self._home)
            self._recordings.refresh()
            yield self._recordings.narrowed(Selection.parse(*filters))
            self._rest_until = time.monotonic() + (time.monotonic() - began) * _REST_PER_SECOND_OF_LOADING
