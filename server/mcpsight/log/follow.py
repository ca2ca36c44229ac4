"""Follows the recordings from a position that can be saved: across midnight, deletion and compression."""

import gzip
import zlib
from collections.abc import Iterator
from datetime import UTC, datetime
from io import BufferedIOBase
from pathlib import Path

import msgspec

from mcpsight.log.files import ReadError, may_hold, recordings_so_far
from mcpsight.log.lines import TimedEvent, read_line

_BATCH_BYTES = 512 * 1024
_LONGEST_LINE = 16 * 1024 * 1024
_HEAD_BYTES = 256


class Mark(msgspec.Struct):
    offset: int = 0
    """Of the next line, in uncompressed bytes."""
    head: int = 0
    """A checksum of the first bytes, which tells a file from a new one with the same name."""


Position = dict[str, Mark]


class Follower:
    def __init__(self, logs: Path, position: Position, since: float | None = None) -> None:
        """`position` is moved on in place. Files that end before `since` are passed over."""
        self._logs = logs
        self._position = position
        self._since = None if since is None else datetime.fromtimestamp(since, UTC)
        self._read_to_end: dict[Path, tuple[int, int]] = {}
        self._reading: Iterator[list[TimedEvent]] | None = None
        self.problems: dict[Path, str] = {}
        """The files that could not be read, and why."""

    def read(self) -> list[TimedEvent] | None:
        """The next events, or None when it has caught up."""
        self._reading = self._reading or self._round()
        batch = next(self._reading, None)
        if batch is None:
            self._reading = None
        return batch

    def behind(self, since: float) -> Iterator[TimedEvent]:
        """The events after `since` that lie before the position."""
        for file in self._files():
            mark = self._position.get(_name(file))
            if mark and may_hold(file, datetime.fromtimestamp(since, UTC)):
                for batch in self._batches(file, Mark(), end=mark.offset):
                    yield from (entry for entry in batch if entry.time > since)

    def _files(self) -> list[Path]:
        try:
            self.problems.pop(self._logs, None)
            return recordings_so_far(self._logs)
        except ReadError as error:
            self.problems[self._logs] = str(error)
            return []

    def _round(self) -> Iterator[list[TimedEvent]]:
        # The mark of a file that has gone is kept, since it may come back.
        for file in self._files():
            try:
                status = file.stat()
            except OSError:  # Pruned just now.
                continue
            version = status.st_size, status.st_mtime_ns
            if self._read_to_end.get(file) != version and may_hold(file, self._since):
                yield from self._batches(file, self._position.setdefault(_name(file), Mark()))
                if file not in self.problems or file.suffix == ".gz":
                    self._read_to_end[file] = version

    def _batches(self, file: Path, mark: Mark, end: int | None = None) -> Iterator[list[TimedEvent]]:
        try:
            with gzip.open(file) if file.suffix == ".gz" else file.open("rb") as stream:
                head = stream.read(_HEAD_BYTES)
                if zlib.crc32(head[: mark.offset]) != mark.head or not _reaches(stream, mark.offset):
                    mark.offset = mark.head = stream.seek(0)
                while lines := _whole_lines(stream, _BATCH_BYTES if end is None else end - mark.offset):
                    mark.offset = stream.tell()
                    mark.head = zlib.crc32(head[: mark.offset] if len(head) == _HEAD_BYTES else _head(stream))
                    yield [entry for line in lines.split(b"\n") if line and (entry := read_line(line))]
            self.problems.pop(file, None)
        except (OSError, EOFError, zlib.error) as error:
            self.problems[file] = f"cannot read {file}: {getattr(error, 'strerror', None) or error}."


def _name(file: Path) -> str:
    return file.name.removesuffix(".gz")


def _head(stream: BufferedIOBase) -> bytes:
    """For a file that was still short when it was opened."""
    offset = stream.tell()
    stream.seek(0)
    head = stream.read(min(offset, _HEAD_BYTES))
    stream.seek(offset)
    return head


def _reaches(stream: BufferedIOBase, offset: int) -> bool:
    stream.seek(max(0, offset - 1))
    return offset == 0 or bool(stream.read(1))


def _whole_lines(stream: BufferedIOBase, size: int) -> bytes:
    """About `size` bytes. A last line with no end is left for later, unless it is longer than any event."""
    if size <= 0:
        return b""
    data = stream.read(min(size, _BATCH_BYTES))
    if data and not data.endswith(b"\n"):
        data += stream.readline(_LONGEST_LINE)
    whole = len(data) if len(data) > _LONGEST_LINE else data.rfind(b"\n") + 1
    stream.seek(whole - len(data), 1)
    return data[:whole]
