"""Keeps events out of the middle of the lines that a server prints, where both go to one stream.

`print` writes a line and its end separately, and a buffer cuts lines anywhere. So the file under `sys.stdout` or
`sys.stderr` gets a `write` that notes whether a line is open, and events wait until none is.
"""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from io import FileIO
from typing import Any

from mcpsight.log.append import STREAM_GUARDS, is_leaving

_LONGEST_OPEN_LINE = 5.0
_RETRY_SECONDS = 0.002

# Workers share a stream. One that has a line open locks the byte at its process id, and events need every such byte.
_ALL_WORKERS = 1, 0


class _Turns:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._streams: list[Any] = []
        self._reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._lock = threading.Condition()
        self._is_line_open = False

    def watch(self, stream: Any, file: FileIO) -> None:
        write, is_finalizing = file.write, sys.is_finalizing

        def write_and_note_open_line(data: Any) -> int | None:
            if is_finalizing():  # The worker's thread is frozen, and may have the lock.
                return write(data)
            with self._lock:
                if not self._is_line_open:
                    _lock_range(self._descriptor, os.getpid(), 1, wait=True)
                try:
                    if count := write(data):
                        self._is_line_open = memoryview(data).cast("B")[count - 1] != ord("\n")
                    return count
                finally:
                    if not self._is_line_open:
                        _unlock_range(self._descriptor, os.getpid(), 1)
                        self._lock.notify()

        if "write" not in vars(file):
            file.write = write_and_note_open_line  # type: ignore[method-assign]
        if stream not in self._streams:
            self._streams.append(stream)

    @contextmanager
    def between_lines(self) -> Iterator[bytes]:
        """Yields what must be written before the events: a line end, if the server has left a line open too long."""
        deadline = time.monotonic() + _LONGEST_OPEN_LINE
        while True:
            with self._lock:
                is_free = self._lock.wait_for(lambda: not self._is_line_open, _RETRY_SECONDS)
                is_free = is_free and _lock_range(self._descriptor, *_ALL_WORKERS, wait=False)
                if is_free or is_leaving() or time.monotonic() > deadline:
                    try:
                        yield b"" if is_free else b"\n"
                    finally:
                        self._is_line_open = False
                        _unlock_range(self._descriptor, *_ALL_WORKERS)
                    return
            if not self._is_line_open:
                time.sleep(_RETRY_SECONDS)
                continue
            for stream in self._streams:  # The line's end may be in a buffer.
                with suppress(OSError, ValueError):
                    stream.flush()


if sys.platform == "win32":

    def _lock_range(descriptor: int, start: int, length: int, *, wait: bool) -> bool:
        return True

    def _unlock_range(descriptor: int, start: int, length: int) -> None:
        pass

else:
    import fcntl

    def _lock_range(descriptor: int, start: int, length: int, *, wait: bool) -> bool:
        """False if another process has a part of it. A length of 0 means all that follows."""
        try:
            fcntl.lockf(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB), length, start)
        except OSError as error:  # Not every kind of stream has locks.
            return not isinstance(error, BlockingIOError | PermissionError)
        return True

    def _unlock_range(descriptor: int, start: int, length: int) -> None:
        with suppress(OSError):
            fcntl.lockf(descriptor, fcntl.LOCK_UN, length, start)


_turns_by_file: dict[tuple[int, int], _Turns] = {}


@cache
def take_turns_on(descriptor: int, _serves_stdio: bool) -> None:
    """Runs again once a server serves stdio, since mcp 2.x then sends what is printed to stderr."""
    with suppress(OSError):
        found = os.fstat(descriptor)
        if (key := (found.st_dev, found.st_ino)) not in _turns_by_file:
            _turns_by_file[key] = _Turns(descriptor)
        STREAM_GUARDS[descriptor] = _turns_by_file[key].between_lines
        for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
            buffer = getattr(stream, "buffer", None)
            file = getattr(buffer, "raw", buffer)
            if isinstance(file, FileIO) and not file.closed and os.path.sameopenfile(file.fileno(), descriptor):
                _turns_by_file[key].watch(stream, file)
