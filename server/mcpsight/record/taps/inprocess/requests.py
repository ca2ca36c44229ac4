"""Finds the call that a later note is about: its exception, its log records, its progress."""

from collections.abc import Callable
from typing import NamedTuple

import msgspec

from mcpsight.record.protocol.calls import LiveCall
from mcpsight.record.protocol.framing import Frame
from mcpsight.record.taps.inprocess import notes
from mcpsight.record.taps.threaded import Link

# A task that a call has started may still log after its reply.
_MOST_ENDED = 64
_LARGEST_FRAME = 8 * 1024


class ConnectionLink(Link):
    def __init__(self, connection: notes.Connection) -> None:
        super().__init__(connection.transport)
        self.connection = connection
        self.expires, self.closed = connection.expires, connection.is_closed
        self.ids_are_recorded = True
        """False where another tap writes its calls, under ids that this one cannot know."""


class Request(NamedTuple):
    link: ConnectionLink
    call: LiveCall | None
    frame: Frame | None
    """Of a small request that is no tool call, so that its log records can be masked against it."""


class RecentRequests:
    def __init__(self, open_calls: Callable[[], set[LiveCall]]) -> None:
        self._open_calls = open_calls
        self._by_number: dict[int, Request] = {}
        self._prune_at = 2 * _MOST_ENDED

    def add(self, number: int, link: ConnectionLink, call: LiveCall | None, frame: Frame) -> None:
        self._by_number[number] = Request(link, call, None if call or len(frame.data) > _LARGEST_FRAME else frame)
        if len(self._by_number) > self._prune_at:
            still_open = self._open_calls()
            for older, request in list(self._by_number.items())[:-_MOST_ENDED]:
                if request.call not in still_open:
                    del self._by_number[older]
            self._prune_at = 2 * len(self._by_number)

    def get(self, number: int | None) -> Request | None:
        return self._by_number.get(number or 0)

    def change(self, note: notes.AboutRequest) -> None:
        if not ((request := self.get(note.request)) and (call := request.call)):
            return
        if isinstance(note, notes.Threw):
            call.raised = note.raised
        elif note.change == "progressed":
            call.progressed(note.at)
        elif note.change == "asked":
            call.wait()
        elif note.change == "was answered":
            call.resume(note.at)
        else:
            call.hide(msgspec.json.decode(note.answer))
