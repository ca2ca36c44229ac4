"""Follows the recordings from a position that can be saved: across midnight, deletion and compression."""

import os
import sys
import zlib
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from io import BufferedIOBase
from pathlib import Path

import msgspec

from mcpsight.log.changes import Changes
from mcpsight.log.files import (
    HEAD_BYTES,
    LONGEST_LINE,
    READ_FAULTS,
    ReadError,
    cannot_read,
    is_partly_unpacked,
    may_hold,
    next_lines,
    open_recording,
    recordings_so_far,
)
from mcpsight.log.lines import TimedEvent, read_lines


class Bookmark(msgspec.Struct):
    offset: int = 0
    """Of the next line, in uncompressed bytes."""
    head: int = 0
    """A checksum of the first bytes, which tells a file from a new one with the same name."""

    def fits(self, head: bytes) -> bool:
        return self.offset > 0 and zlib.crc32(head[: self.offset]) == self.head


Position = dict[str, Bookmark]
"""By file name. A missing file's bookmark is kept, since the file may come back."""


class Follower:
    def __init__(self, logs: Path, position: Position, since: float | None = None) -> None:
        """`position` is moved on in place. Files that end before `since` are passed over."""
        self._logs = logs
        self._position = position
        self._changes = Changes(logs, None if since is None else datetime.fromtimestamp(since, UTC))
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
        for file in self._listed(lambda: recordings_so_far(self._logs)):
            if may_hold(file, datetime.fromtimestamp(since, UTC)):
                for batch in self._batches(file, again=True):
                    yield from (entry for entry in batch if entry.time > since)

    def _listed(self, files: Callable[[], list[Path]]) -> list[Path]:
        try:
            self.problems.pop(self._logs, None)
            return files()
        except ReadError as error:
            self.problems[self._logs] = str(error)
            return []

    def _round(self) -> Iterator[list[TimedEvent]]:
        for file in self._listed(self._changes.changed):
            yield from self._batches(file)
            # A damaged archive is costly to try again, and stays damaged until it changes.
            if file in self.problems and file.suffix != ".gz":
                self._changes.retry(file)

    def _batches(self, file: Path, again: bool = False) -> Iterator[list[TimedEvent]]:
        """What lies after the file's mark, or with `again` what lies before it."""
        try:
            with open_recording(file) as stream:
                head = stream.read(HEAD_BYTES)
                mark = self._mark_of(file, head)
                mark, end = (Bookmark(), mark.offset) if again else (mark, sys.maxsize)
                if not _reaches(stream, mark.offset):
                    mark.offset = mark.head = stream.seek(0)
                while lines := _whole_lines(stream, end - mark.offset):
                    mark.offset = stream.tell()
                    mark.head = zlib.crc32(head[: mark.offset] if len(head) == HEAD_BYTES else _head(stream))
                    yield read_lines(lines.removesuffix(b"\n").split(b"\n"))
            self.problems.pop(file, None)
        except FileNotFoundError:
            self.problems.pop(file, None)
        except READ_FAULTS as fault:
            self.problems[file] = cannot_read(file, fault)

    def _mark_of(self, file: Path, head: bytes) -> Bookmark:
        """A bookmark follows its content through gzip and gunzip, even if a new file takes the old name."""
        other = file.stem if file.suffix == ".gz" else f"{file.name}.gz"
        mark = self._position.get(file.name, Bookmark())
        if not mark.fits(head):
            old = mark
            has_moved = self._position.get(other, Bookmark()).fits(head)
            both_count = file.suffix != ".gz" and is_partly_unpacked(file.with_name(other))
            mark = self._position.pop(other) if has_moved and not both_count else Bookmark()
            self._position[file.name] = mark
            if old.offset:
                self._position.setdefault(other, old)
        return mark


def position_near_the_end(logs: Path, since: float, last_bytes: int) -> Position:
    """A position about `last_bytes` before the end of the recordings. Empty if they are shorter than that."""
    position: Position = {}
    try:
        files = [file for file in recordings_so_far(logs) if may_hold(file, datetime.fromtimestamp(since, UTC))]
        for file in reversed(files):
            if file.suffix == ".gz":
                return {}
            with file.open("rb") as stream:
                head, size = stream.read(HEAD_BYTES), stream.seek(0, os.SEEK_END)
                if size > last_bytes:  # The rest of the line that this cuts is no event, and is passed over.
                    position[file.name] = Bookmark(size - last_bytes, zlib.crc32(head[: size - last_bytes]))
                last_bytes = max(0, last_bytes - size)
    except (OSError, ReadError):  # The follower will say what is wrong.
        return {}
    return position


def _head(stream: BufferedIOBase) -> bytes:
    """For a file that was still short when it was opened."""
    offset = stream.tell()
    stream.seek(0)
    head = stream.read(min(offset, HEAD_BYTES))
    stream.seek(offset)
    return head


def _reaches(stream: BufferedIOBase, offset: int) -> bool:
    stream.seek(max(0, offset - 1))
    return offset == 0 or bool(stream.read(1))


def _whole_lines(stream: BufferedIOBase, most: int) -> bytes:
    """A last line with no end is left for later, unless it is longer than any event."""
    data = next_lines(stream, most)
    whole = len(data) if len(data) > LONGEST_LINE else data.rfind(b"\n") + 1
    if whole < len(data):
        stream.seek(whole - len(data), 1)
    return data[:whole]
