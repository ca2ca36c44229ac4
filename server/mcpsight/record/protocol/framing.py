"""Cuts a byte stream into frames, in bounded memory however long one is."""

from typing import NamedTuple

from mcpsight.record.protocol.skimmer import Skimmer

WHOLE_FRAME_LIMIT = 8 * 1024 * 1024


class Frame(NamedTuple):
    data: bytes
    size: int
    whole: bool = True
    """False where `data` is only the outline of the message."""

    @classmethod
    def of(cls, message: bytes) -> "Frame":
        if len(message) <= WHOLE_FRAME_LIMIT:
            return cls(message, len(message))
        return cls(Skimmer().feed(message).outline(), len(message), whole=False)


class FrameBuffer:
    """Gathers one frame from its parts."""

    def __init__(self) -> None:
        self.size = 0
        self._held = bytearray()
        self._skimmer: Skimmer | None = None

    def add(self, part: bytes) -> None:
        self.size += len(part)
        if self._skimmer:
            self._skimmer.feed(part)
            return
        self._held += part
        if self.size > WHOLE_FRAME_LIMIT:
            self._skimmer = Skimmer().feed(bytes(self._held))
            self._held = bytearray()

    def take(self) -> Frame:
        frame = Frame(self._skimmer.outline() if self._skimmer else bytes(self._held), self.size, not self._skimmer)
        self.size, self._held, self._skimmer = 0, bytearray(), None
        return frame


class LineFramer:
    def __init__(self) -> None:
        self._line = FrameBuffer()
        self._damaged = False

    def feed(self, chunk: bytes) -> list[Frame]:
        *ends, rest = chunk.split(b"\n")
        frames = []
        for end in ends:
            if self._line.size or self._damaged:
                self._hold(end)
                frames += self.finish()
            else:
                frames.append(Frame.of(end))
        self._hold(rest)
        return frames

    def finish(self) -> list[Frame]:
        """The line so far, if there is one."""
        self._damaged = False
        return [self._line.take()] if self._line.size else []

    def skip(self, mid_line: bool) -> None:
        """Bytes were lost here. If the loss ended inside a line, the rest of that line is no frame."""
        self.finish()
        self._damaged = mid_line

    def _hold(self, part: bytes) -> None:
        if not self._damaged:
            self._line.add(part)
