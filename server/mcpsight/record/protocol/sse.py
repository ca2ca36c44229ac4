"""Cuts a `text/event-stream` into events, as the HTML standard says, in bounded memory."""

from codecs import BOM_UTF8
from typing import NamedTuple

from mcpsight.record.protocol.framing import Frame, FrameBuffer

_FIELD_LIMIT = 4096


class StreamEvent(NamedTuple):
    name: bytes
    data: Frame
    id: bytes | None
    retry: float | None
    """The seconds for which the client is to wait before it reconnects."""


def _lines_in(text: bytes) -> list[bytes]:
    """Those that end in CR, LF or both, and last the unfinished one, which may be empty."""
    lines: list[bytes] = []
    start = 0
    while (end := text.find(b"\n", start)) >= 0:  # Over a long line, `split` and `replace` take many times longer.
        line = text[start:end].removesuffix(b"\r")
        lines += line.split(b"\r") if b"\r" in line else [line]
        start = end + 1
    return lines + text[start:].split(b"\r")


class EventFramer:
    def __init__(self) -> None:
        self._after_cr = False
        self._damaged = False
        self._line = b""
        self._in_data = False
        self._data = FrameBuffer()
        self._fields: dict[bytes, bytes] = {}

    def feed(self, chunk: bytes) -> list[StreamEvent]:
        if not chunk:
            return []
        text = chunk.removeprefix(b"\n") if self._after_cr else chunk
        self._after_cr = chunk.endswith(b"\r")
        *ends, rest = _lines_in(text)
        events = []
        for end in ends:
            if end or self._line or self._in_data:
                self._hold(end)
                self._end_line()
            elif event := self._end_event():
                events.append(event)
        self._hold(rest)
        return events

    def skip(self) -> None:
        """Bytes were lost here, so what comes up to the next empty line may be half an event."""
        self._damaged = True

    def _hold(self, part: bytes) -> None:
        if self._in_data:
            self._data.add(part)
            return
        line = (self._line + part).removeprefix(BOM_UTF8)
        # One byte past the colon tells whether the optional space is there.
        if line.startswith(b"data:") and len(line) > len(b"data:"):
            self._start_data(line[5:].removeprefix(b" "))
        else:
            self._line = line[:_FIELD_LIMIT]

    def _start_data(self, start: bytes) -> None:
        if b"data" in self._fields:
            self._data.add(b"\n")
        self._fields[b"data"], self._line, self._in_data = b"", b"", True
        self._data.add(start)

    def _end_line(self) -> None:
        name, _, value = self._line.partition(b":")
        if name == b"data":
            self._start_data(b"")
        elif name in (b"event", b"id", b"retry"):
            self._fields[name] = value.removeprefix(b" ")
        self._line, self._in_data = b"", False

    def _end_event(self) -> StreamEvent | None:
        fields, data, damaged = self._fields, self._data.take(), self._damaged
        self._fields, self._damaged = {}, False
        if damaged or not fields:
            return None
        retry = fields.get(b"retry", b"")
        seconds = float(retry) / 1000 if retry.isdigit() else None
        return StreamEvent(fields.get(b"event") or b"message", data, fields.get(b"id") or None, seconds)
