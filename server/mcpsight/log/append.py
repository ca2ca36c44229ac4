"""Appends events to the daily file or to a stream, and accounts for those that it could not write."""

import os
import select
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from io import FileIO
from itertools import groupby
from pathlib import Path

from mcpsight.events import FORMAT, Event, GapEvent, Moment, to_line
from mcpsight.log.home import locked
from mcpsight.settings import Settings

STREAMS = {"stdout": 1, "stderr": 2}
_LOCK_RETRY_SECONDS = 0.005
# A pipe never mixes another process's bytes into a write of up to this size.
_ATOMIC_BYTES = getattr(select, "PIPE_BUF", 512)

STREAM_GUARDS: dict[int, Callable[[], AbstractContextManager[bytes]]] = {}
"""By descriptor: what keeps a server's own output away while events are written, and yields what must precede them."""

_leaving = threading.Event()
is_leaving = _leaving.is_set


def stop_waiting_for_locks() -> None:
    """For a process that is about to end. Whoever holds a day's file may be stuck, and an append is safe without it."""
    _leaving.set()


def appender_for(settings: Settings, server: str, warn: Callable[[str], None]) -> "Appender":
    if settings.output == "file":
        return Appender(settings.home, server, warn)
    if settings.output == "none":
        return _NullAppender(settings.home, server, warn)
    return _StreamAppender(settings, server, warn)


class Appender:
    def __init__(self, home: Path, server: str, warn: Callable[[str], None]) -> None:
        self._home = home
        self._server = server
        self._warn = warn
        self._dropped = 0
        self._reason = ""
        self._deleted = 0
        self._day = ""
        self._written = self._size = 0
        """The events that we wrote to that day's file, and its size after the last of them."""

    @property
    def has_unreported_loss(self) -> bool:
        return self._dropped > 0

    def append(self, events: list[Event]) -> None:
        if self._dropped:
            gap = GapEvent(FORMAT, Moment.now().timestamp, self._server, dropped=self._dropped, reason=self._reason)
            if self._write(_day(gap), [gap]):
                self._dropped += len(events)
                return
            self._dropped = 0
        for day, same_day in groupby(events, _day):
            self._dropped += self._write(day, list(same_day))
        if self._deleted and not self._dropped:
            self._dropped, self._deleted, self._reason = self._deleted, 0, "the day's file was deleted"
            self.append([])

    def _write(self, day: str, events: list[Event]) -> int:
        """Returns how many were lost. The file is opened anew each time, since it may have been deleted."""
        lines = b"".join(map(to_line, events))
        written = 0
        try:
            with _opened(self._home, _name_for(day)) as file:
                size = file.seek(0, os.SEEK_END)
                if size != self._size or day != self._day:  # Otherwise the last line is our own, and whole.
                    self._count_deleted(day, size)
                    if _ends_in_a_torn_line(file):
                        file.write(b"\n")
                while written < len(lines):
                    written += file.write(memoryview(lines)[written:])
                self._written += sum(event.dropped if type(event) is GapEvent else 1 for event in events)
                self._size = file.tell()
        except OSError as error:
            self._reason = f"cannot write: {error.strerror}"
            self._warn(
                f"cannot write to {self._home / 'logs'}: {error.strerror}. Traffic still flows, and recording "
                "resumes once that is fixed; or name another folder with --home or MCPSIGHT_HOME."
            )
            # A line that lacks only its line end is made whole by the next writer.
            return len(events) - lines.count(b"\n", 0, written + 1)
        return 0

    def _count_deleted(self, day: str, size: int) -> None:
        """A file that has shrunk was deleted. A gzipped file is no loss, since readers still find it."""
        if day == self._day and size < self._size and not (self._home / f"{_name_for(day)}.gz").exists():
            self._deleted += self._written
        if day != self._day or size < self._size:
            self._day, self._written, self._size = day, 0, 0


class _NullAppender(Appender):
    def append(self, events: list[Event]) -> None:
        pass


class _StreamAppender(Appender):
    def __init__(self, settings: Settings, server: str, warn: Callable[[str], None]) -> None:
        super().__init__(settings.home, server, warn)
        self._stream = settings.output

    def _write(self, day: str, events: list[Event]) -> int:
        lines = b"".join(map(to_line, events))
        descriptor, written = STREAMS[self._stream], 0
        try:
            with _stream_lock(descriptor), STREAM_GUARDS.get(descriptor, nullcontext)() as line_end:
                if line_end:
                    _write_when_ready(descriptor, line_end)
                while written < len(lines):
                    # Whole lines, so that the server's own output can only come between two of them.
                    end = lines.rfind(b"\n", written, written + _ATOMIC_BYTES) + 1 or lines.index(b"\n", written) + 1
                    written += _write_when_ready(descriptor, lines[written:end])
        except OSError as error:
            self._reason = f"cannot write: {error.strerror}"
            self._warn(f"cannot write to {self._stream}: {error.strerror}. Traffic still flows, but is not recorded.")
            return len(events) - lines.count(b"\n", 0, written)
        return 0


def _write_when_ready(descriptor: int, data: bytes) -> int:
    while True:
        try:
            return os.write(descriptor, data)
        except BlockingIOError:
            select.select([], [descriptor], [])


def _ends_in_a_torn_line(file: FileIO) -> bool:
    """False for a line that a writer without the lock is still writing."""
    seen = 0
    while (size := file.seek(0, os.SEEK_END)) > seen:
        seen = file.seek(size - 1) + 1
        if file.read(1) == b"\n":
            return False
        with suppress(OSError):
            os.utime(file.name)  # Linux makes this wait for any write that is under way.
    return size > 0


@contextmanager
def _opened(home: Path, name: str) -> Iterator[FileIO]:
    while True:
        # Only the lock raises this: a write to a file never does.
        with suppress(BlockingIOError), locked(home, name, wait=False) as file:
            yield file
            return
        if _leaving.wait(_LOCK_RETRY_SECONDS):
            with FileIO(home / name, "a+") as file:
                yield file
            return


@contextmanager
def _stream_lock(descriptor: int) -> Iterator[None]:
    """A server's workers share its streams, and a line may be longer than one atomic write."""
    with ExitStack() as stack:
        if sys.platform != "win32":
            import fcntl

            with suppress(OSError):  # Not every kind of stream has locks.
                fcntl.lockf(descriptor, fcntl.LOCK_EX, 1)
                stack.callback(fcntl.lockf, descriptor, fcntl.LOCK_UN, 1)
        yield


def _name_for(day: str) -> str:
    return f"logs/tools_{day.replace('-', '')}.jsonl"


def _day(event: Event) -> str:
    return event.timestamp[:10]
