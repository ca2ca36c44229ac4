"""What Loki should hold of one recording."""

import hashlib
import json
import re
from collections import OrderedDict
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from mcpsight.backends.api import ServiceError
from mcpsight.backends.loki import end_of
from mcpsight.log.files import READ_FAULTS, cannot_read, open_recording

SLOT = 15
"""Lines are compared in slots of this many seconds. A slot is named by its end time."""

# Identical lines have the same timestamp, so they lie close together.
_RECENT_LINES = 2000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
# The forms that promtail/config.yaml takes. Python alone would take more.
_is_timestamp = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d([.,]\d+)?(Z|[+-]\d\d:\d\d)", re.ASCII).fullmatch
_is_event = re.compile(r"[a-z_]{1,32}").fullmatch
_NOT_ASCII = bytes(range(128, 256))


class UnreadableFileError(ServiceError):
    pass


class Total(NamedTuple):
    lines: int = 0
    checksum: int = 0
    """The sum of the timestamps' microseconds. It shows a lost line that a doubled one makes up for."""


class Expected(NamedTuple):
    total: Total = Total()
    repeats: int = 0
    """Loki may keep just one of several identical lines, such as two pings in one microsecond."""

    def allows(self, stored: Total) -> bool:
        if self.repeats:
            return self.total.lines - self.repeats <= stored.lines <= self.total.lines
        return stored == self.total


class _Line(msgspec.Struct):
    timestamp: str
    event: Any = None
    direction: Any = None


_decode = msgspec.json.Decoder(_Line).decode


def fingerprint(line: bytes) -> str:
    """Of the ASCII only, since a byte-order mark or bad UTF-8 comes back from Loki changed."""
    return hashlib.blake2b(line.translate(None, _NOT_ASCII).strip(), digest_size=8).hexdigest()


def _parse(line: bytes) -> _Line:
    try:
        return _decode(line)
    except (msgspec.DecodeError, UnicodeDecodeError):
        # Promtail also takes a byte-order mark, bad UTF-8 and lone surrogates, though not NaN.
        return msgspec.convert(json.loads(line.decode("utf-8-sig", "replace"), parse_constant=int), _Line)


def _slot_and_microsecond(line: bytes) -> tuple[int, int] | None:
    """None for a line that Loki would not hold as an event at its own time."""
    try:
        fields = _parse(line)
        moment = datetime.fromisoformat(fields.timestamp)
    except (msgspec.DecodeError, ValueError, RecursionError):
        return None
    event = fields.event or (fields.direction and "call")
    if not (_is_timestamp(fields.timestamp) and isinstance(event, str) and _is_event(event)):
        return None
    second, microsecond = divmod((moment - _EPOCH) // _MICROSECOND, 10**6)
    return end_of(SLOT, second + bool(microsecond)), microsecond


class FileSlots:
    """One file's events by slot. It reads each line once, however often it is brought up to date."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.slots: dict[int, Expected] = {}
        self._offset = 0
        self._first_line = b""
        self._version: tuple[int, int] | None = None
        self._recent: OrderedDict[int, None] = OrderedDict()

    def advance(self) -> set[int]:
        """Takes in what was appended, or all of a file that was replaced. Returns the slots that changed."""
        status = self.path.stat()
        if self._version == (version := (status.st_size, status.st_mtime_ns)):
            return set()
        if self.path.suffix == ".gz" or status.st_size < self._offset or self._head() != self._first_line:
            self.slots, self._offset, self._first_line = {}, 0, self._head()
            self._recent.clear()
        changed = set()
        for line in self._lines(self._offset):
            self._offset += len(line)
            if found := _slot_and_microsecond(line):
                slot, microsecond = found
                (lines, checksum), repeats = self.slots.get(slot) or Expected()
                self.slots[slot] = Expected(Total(lines + 1, checksum + microsecond), repeats + self._seen(line))
                changed.add(slot)
        self._version = version
        return changed

    def lines_in(self, slots: set[int]) -> Iterator[tuple[int, bytes]]:
        """Only lines that were counted: Promtail may not have read newer ones yet."""
        offset = 0
        for line in self._lines(0):
            offset += len(line)
            if offset > self._offset:
                return
            if (found := _slot_and_microsecond(line)) and found[0] in slots:
                yield found[0], line

    def _head(self) -> bytes:
        return next(self._lines(0), b"")

    def _lines(self, offset: int) -> Iterator[bytes]:
        try:
            with open_recording(self.path) as file:
                file.seek(offset)
                for line in file:
                    if not line.endswith(b"\n"):  # Promtail also waits for the rest.
                        return
                    yield line
        except FileNotFoundError:
            raise
        except READ_FAULTS as error:
            raise UnreadableFileError(cannot_read(self.path, error)) from None

    def _seen(self, line: bytes) -> bool:
        key = hash(line)
        seen = key in self._recent
        self._recent[key] = None
        if len(self._recent) > _RECENT_LINES:
            self._recent.popitem(last=False)
        return seen
