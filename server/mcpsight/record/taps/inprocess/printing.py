"""Keeps events out of the middle of the lines that a server prints, where both go to one stream.

`print` writes a line and its end separately, and a buffer cuts lines anywhere. So the file under `sys.stdout` or
`sys.stderr` gets a `write` that notes whether a line is open, and events wait until none is.
"""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from io import FileIO
from typing import Any

from mcpsight.log.append import STREAM_GUARDS, is_leaving

_LONGEST_OPEN_LINE = 5.0
_RETRY_SECONDS = 0.002


class _Turns:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self.streams: list[Any] = []
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Condition()
        self._is_line_open = False

    def watching(self, write: Callable[[Any], int | None]) -> Callable[[Any], int | None]:
        def write_and_note_open_line(data: Any) -> int | None:
            with self._lock:
                # Workers share a stream. While a line of this one is open, it locks the byte that has its number.
                if not self._is_line_open:
                    _lock_range(self._descriptor, "LOCK_EX", os.getpid(), 1)
                count = None
                try:
                    count = write(data)
                finally:
                    if count:
                        self._is_line_open = memoryview(data).cast("B")[count - 1] != ord("\n")
                    if not self._is_line_open:
                        _lock_range(self._descriptor, "LOCK_UN", os.getpid(), 1)
                        self._lock.notify()
                return count

        return write_and_note_open_line

    @contextmanager
    def between_lines(self) -> Iterator[bytes]:
        """Yields what must be written before the events: a line end, if the server has left a line open too long."""
        deadline = time.monotonic() + _LONGEST_OPEN_LINE
        while True:
            with self._lock:
                is_free = self._lock.wait_for(lambda: not self._is_line_open, _RETRY_SECONDS)
                is_free = is_free and _lock_range(self._descriptor, "LOCK_EX|LOCK_NB", 1, 0)
                if is_free or is_leaving() or time.monotonic() > deadline:
                    try:
                        yield b"" if is_free else b"\n"
                    finally:
                        self._is_line_open = False
                        _lock_range(self._descriptor, "LOCK_UN", 1, 0)
                    return
            if self._is_line_open:
                self.flush()  # The line's end may be in a buffer.
            else:
                time.sleep(_RETRY_SECONDS)

    def flush(self) -> None:
        for stream in self.streams:
            with suppress(OSError, ValueError):
                stream.flush()


def _lock_range(descriptor: int, operation: str, start: int, length: int) -> bool:
    """False if another process has a part of it. A length of 0 means all that follows."""
    if sys.platform != "win32":
        import fcntl

        try:
            fcntl.lockf(descriptor, sum(getattr(fcntl, flag) for flag in operation.split("|")), length, start)
        except (BlockingIOError, PermissionError):
            return False
        except OSError:  # Not every kind of stream has locks.
            pass
    return True


@cache
def take_turns_on(descriptor: int) -> None:
    turns = _Turns(descriptor)
    for stream in {id(each): each for each in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__)}.values():
        buffer = getattr(stream, "buffer", None)
        file = getattr(buffer, "raw", buffer)
        with suppress(OSError, ValueError):
            if isinstance(file, FileIO) and os.path.sameopenfile(file.fileno(), descriptor):
                turns.streams.append(stream)
                if "write" not in vars(file):
                    file.write = turns.watching(file.write)  # type: ignore[method-assign]
    turns.flush()
    STREAM_GUARDS[descriptor] = turns.between_lines
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=turns.reset)
