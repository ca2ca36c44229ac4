"""Keeps the recordings loaded between views, and loads them again when they have changed."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

from mcpsight.log.files import ReadError, recordings_so_far
from mcpsight.query.database import Database
from mcpsight.query.selection import Selection

Filters = tuple[str | None, str | None, str | None, str | None]
"""Since, until, server and tool, as typed."""

_REST_PER_SECOND_OF_LOADING = 5
_AN_AGE_MOVES_EVERY = 60


class Source:
    def __init__(self, logs: Path) -> None:
        self.logs = logs
        self._lock = threading.Lock()
        self._database: Database | None = None
        self._loaded: tuple[Filters, object] | None = None
        self._rest_until = 0.0
        self._version: object = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._unload()

    def version(self, filters: Filters) -> object:
        """Changes when a view would. After a long load it holds still for a while, to spare the machine."""
        if time.monotonic() >= self._rest_until:
            with suppress(OSError, ReadError):
                self._version = [(file, file.stat().st_size) for file in recordings_so_far(self.logs)]
        return self._version, any(filters[:2]) and time.time() // _AN_AGE_MOVES_EVERY

    @contextmanager
    def opened(self, filters: Filters, version: object) -> Iterator[Database]:
        with self._lock:
            if self._database is None or self._loaded != (filters, version):
                self._unload()
                began = time.monotonic()
                self._database = Database(recordings_so_far(self.logs), Selection.parse(*filters))
                self._loaded = filters, version
                self._rest_until = time.monotonic() + (time.monotonic() - began) * _REST_PER_SECOND_OF_LOADING
            yield self._database

    def _unload(self) -> None:
        if self._database:
            self._database.close()
            self._database = None
