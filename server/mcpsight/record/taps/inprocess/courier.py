"""Carries notes to the helper process. Where there can be none, or it is lost, they go to a desk in this one."""

import os
import threading
import time
from collections import deque
from contextlib import suppress
from queue import SimpleQueue
from typing import Literal

import msgspec

from mcpsight.record.metrics import Series
from mcpsight.record.stderr import warn
from mcpsight.record.taps.harmless import harmless
from mcpsight.record.taps.inprocess import notes
from mcpsight.record.taps.inprocess.desk import Desk
from mcpsight.record.taps.inprocess.helper import Helper, can_have_a_helper
from mcpsight.record.taps.worker import LIMIT_BYTES, TIME_FOR_A_GAP, WORKER

_TIME_TO_COUNT = 5.0
# Counted in short waits, so that a machine's sleep or a paused container uses up only one.
_WAIT_FOR_ROOM, _MOST_WAITS = 0.1, 300


class _Answer(threading.Event):
    data = b""


class Courier:
    """Traffic waits for no lock here, since a signal handler may send a note in the middle of another."""

    def __init__(self) -> None:
        self.wants_a_helper = True
        self._helper: Helper | None = None
        self.start_afresh()

    def start_afresh(self) -> None:
        """Also after a fork, when the helper and all that was under way are the parent's."""
        if self._helper:
            self._helper.close()
        self._helper = None
        self._desk: Desk | None = None
        self._turn = threading.Lock()
        """Held while notes are handed over, which keeps them in order."""
        self._waiting: deque[bytearray] = deque()
        self._waiting_bytes = 0
        self._spare_buffers: deque[bytearray] = deque(maxlen=1)
        """Fresh memory for each large message would cost more than copying it."""
        self._trouble: SimpleQueue[None] = SimpleQueue()
        self._answers: dict[int, _Answer] = {}
        self._streams_to_lend: set[int] = set()
        self._last_counts: list[Series] = []
        self.standing: dict[int | None, notes.Note] = {}
        """What a desk that takes over must be told first, by tap."""
        self.is_dying = False
        """A fatal signal has come, and the process lives on only until its notes are written."""

    def send(self, note: notes.NoteToSend, instead_if_full: notes.Missed | None = None) -> None:
        try:
            buffer = self._spare_buffers.pop()
        except IndexError:
            buffer = bytearray()
        data = notes.pack(note if self._waiting_bytes < LIMIT_BYTES else instead_if_full or note, buffer)
        size = len(data)
        self._waiting_bytes += size
        self._waiting.append(data)
        self._deliver()
        if self.is_dying and instead_if_full:
            threading.Event().wait()  # Alone, the server would be dead: it must start no call and send no reply.

    def lend(self, stream: int) -> None:
        """For events that go to stdout or stderr."""
        self._streams_to_lend.add(stream)

    def drain(self) -> threading.Event:
        """Returns what will be set once all that was sent so far is written."""
        return self._ask("drain") or WORKER.drain()

    def counts(self) -> list[Series]:
        """The metrics, with every call that has been answered by now."""
        if (answer := self._ask("count")) and answer.wait(_TIME_TO_COUNT) and answer.data:
            self._last_counts = msgspec.msgpack.decode(answer.data, type=list[Series])
        return self._desk.counts() if self._desk else self._last_counts

    def finish(self, seconds: float = 5.0) -> None:
        """For a process that is about to end: closes every conversation, and writes the backlog or owns up to it."""
        deadline = time.monotonic() + seconds
        answer, helper = self._ask("finish", seconds - TIME_FOR_A_GAP), self._helper
        # A helper that is merely slow goes on alone, if it has been given everything.
        if answer and not answer.wait(seconds) and helper and (self._waiting or helper.begun):
            helper.is_lost = True
            answer.wait(TIME_FOR_A_GAP)
        if self._desk:
            WORKER.finish(deadline - time.monotonic())

    def _ask(self, wish: Literal["drain", "count", "finish"], seconds: float = 0) -> _Answer | None:
        """None if there is no helper. Its loss counts as an answer."""
        question = notes.Question(notes.new_number(), wish, seconds)
        self._answers[question.number] = answer = _Answer()
        if self._helper is None:
            self._answers.pop(question.number, None)
            return None
        self.send(question)
        return answer

    def _hear(self, number: int, data: bytes = b"") -> None:
        if answer := self._answers.pop(number, None):
            answer.data = data
            answer.set()

    def _deliver(self) -> None:
        while self._waiting and self._turn.acquire(False):
            try:
                is_done = self._hand_over()
            finally:
                self._turn.release()
            if not is_done:
                self._trouble.put(None)
                return

    def _hand_over(self) -> bool:
        """False if the helper cannot take it all now."""
        helper = self._helper or (None if self._desk else self._begin())
        if helper and (helper.is_lost or (helper.begun and not helper.write())):
            return False
        while self._waiting:
            data = self._waiting.popleft()
            size = len(data)
            self._waiting_bytes -= size
            if helper is None:
                self._put_on_desk(data)
                continue
            while self._streams_to_lend:
                helper.lend(self._streams_to_lend.pop())
            if not helper.give(data):
                return False
        return True

    def _put_on_desk(self, data: bytearray) -> None:
        assert self._desk
        with harmless:
            self._desk.take(notes.decode(data[notes.SIZE.size :]))

    def _begin(self) -> Helper | None:
        with suppress(Exception):  # No process, descriptor or thread to spare, or a sandbox that forbids one.
            if self.wants_a_helper and can_have_a_helper():
                threading.Thread(target=self._see_to_trouble, name="mcpsight-backlog", daemon=True).start()
                self._helper = Helper(self._spare_buffers, self._hear, lambda: self._trouble.put(None))
        if self._helper is None:
            self._desk = Desk(os.getpid())
        return self._helper

    def _see_to_trouble(self) -> None:
        """On a thread of its own, which may wait."""
        while self._desk is None:
            self._trouble.get()
            with self._turn, harmless:
                if (helper := self._helper) and not self._clear_backlog(helper):
                    self._take_over(helper)
            self._deliver()

    def _clear_backlog(self, helper: Helper) -> bool:
        waits = 0
        while not self._hand_over():
            if helper.is_lost or waits > _MOST_WAITS:
                return False
            waits = 0 if helper.has_room_within(_WAIT_FOR_ROOM) else waits + 1
        return True

    def _take_over(self, helper: Helper) -> None:
        self._desk, self._helper = Desk(os.getpid()), None
        unread = helper.dismiss()
        if unread is None:
            warn("the helper process died or stopped. Recording goes on inside the server, after a gap.")
            for note in list(self.standing.values()):
                self._desk.take(note)
            self._desk.take_over("the helper process was lost with its last messages, one or more")
        for data in unread or ():
            self._put_on_desk(data)
        self._hand_over()
        for number in list(self._answers):
            self._hear(number)


COURIER = Courier()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=COURIER.start_afresh)
