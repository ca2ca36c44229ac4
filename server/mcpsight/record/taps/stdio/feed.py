"""Carries the forwarder's copy of the traffic to its recorder, and replaces a recorder that dies.

A small message is in the recorder's pipe before it is forwarded, so it is recorded even if the client kills us on
reading it. What does not fit waits here, since traffic never waits for the recorder.
"""

from __future__ import annotations

import os
import sys
import threading
from collections import deque
from time import monotonic, time

from mcpsight.record.taps.stdio import records
from mcpsight.record.taps.stdio.recorder_process import RecorderProcess
from mcpsight.record.taps.stdio.streams import SharedStderr, shut, write_all

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_MOST_HELD_BYTES = 256 * 1024 * 1024
_RECORD_OVERHEAD = 200
_BATCH_BYTES = 256 * 1024
_LARGEST_SENT_AT_ONCE = 32 * 1024
# A large message is forwarded first, and sent to the recorder this much later.
_LINGER = 0.02
_SILENT_FOR = 5.0
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 60.0
# Before Python 3.12, a write to a full pipe on Windows always waits.
_CAN_SEND_AT_ONCE = sys.platform != "win32"
_SENT_TO_EACH = (records.START, records.RESUME, records.EXIT)
_pack = records.HEADER.pack

# A record's kind, then its header and traffic, or a whole notice and nothing.
_Held = tuple[int, bytes, bytes]


class Feed:
    def __init__(self, stderr: SharedStderr, *about_server: object) -> None:
        self._stderr, self._about_server = stderr, about_server
        self._lock = threading.Lock()
        self._news, self._closing, self._finished = threading.Event(), threading.Event(), threading.Event()
        self._held: deque[_Held] = deque()
        self._held_bytes = 0
        self._first_sent_up_to = 0
        self._is_behind = False
        self._behind_flag = os.pipe()
        self._missed: dict[int, tuple[int, bool]] = {}
        self._last_sent = dict.fromkeys(records.TRAFFIC, b"\n")
        self._exit = b""
        self._recorder = self._start_recorder()
        self._put(self._start(is_replacement=False))
        threading.Thread(target=self._deliver, daemon=True).start()

    def copy(self, sender: int, chunk: bytes) -> None:
        header = _pack(sender, time(), monotonic(), len(chunk))
        with self._lock:
            if not self._is_behind and len(chunk) <= _LARGEST_SENT_AT_ONCE and _CAN_SEND_AT_ONCE:
                recorder = self._recorder
                try:
                    sent = os.write(recorder.input, header + chunk)
                except OSError:
                    sent = 0
                if sent == len(header) + len(chunk):
                    recorder.lines_sent += chunk.count(b"\n")
                    self._last_sent[sender] = chunk
                    return
                self._first_sent_up_to = sent
            if self._held_bytes >= _MOST_HELD_BYTES:
                self._miss(sender, chunk)
            else:
                self._own_up(sender)
                self._hold(sender, header, chunk)

    def tell(self, kind: int, *details: object) -> None:
        with self._lock:
            self._tell(kind, *details)

    def close(self, exit_code: int, last_words: bytes, is_hurried: Callable[[], bool] = lambda: False) -> None:
        """Waits until all is recorded. A recorder that has stalled, or that the client will not wait for, goes on."""
        with self._lock:
            for sender in records.TRAFFIC:
                self._own_up(sender)
            self._closing.set()
            self._exit = records.notice(records.EXIT, exit_code, last_words)
            self._put(self._exit)
        self._news.set()
        progress, deadline = (-1, -1), 0.0
        while not self._finished.wait(0.05) and (self._is_behind or not is_hurried()):
            if progress != (progress := (self._recorder.receipts, self._held_bytes)):
                deadline = monotonic() + _SILENT_FOR
            if monotonic() > deadline:
                return

    def _tell(self, kind: int, *details: object) -> None:
        self._put(records.notice(kind, *details))

    def _put(self, notice: bytes) -> None:
        if not self._is_behind and _CAN_SEND_AT_ONCE:
            try:
                sent = os.write(self._recorder.input, notice)
            except OSError:
                sent = 0
            if sent == len(notice):
                return
            self._first_sent_up_to = sent
        self._hold(notice[0], notice, b"")

    def _hold(self, kind: int, header: bytes, body: bytes) -> None:
        self._held.append((kind, header, body))
        self._held_bytes += len(body) + _RECORD_OVERHEAD
        self._fall_behind()

    def _fall_behind(self) -> None:
        if not self._is_behind:
            self._is_behind = True
            os.write(self._behind_flag[1], b"!")
            self._news.set()

    def _miss(self, sender: int, chunk: bytes) -> None:
        if sender not in self._missed:
            self._tell(records.MISSED, sender, 0, True)
        lines, _ = self._missed.get(sender, (0, False))
        self._missed[sender] = lines + chunk.count(b"\n"), not chunk.endswith(b"\n")

    def _own_up(self, sender: int) -> None:
        if sender in self._missed:
            lines, mid_line = self._missed.pop(sender)
            self._tell(records.MISSED, sender, lines + mid_line, mid_line)

    def _deliver(self) -> None:
        pause, may_replace = 0.0, True
        while True:
            self._news.wait()
            self._news.clear()
            if self._is_behind and _CAN_SEND_AT_ONCE:
                self._closing.wait(_LINGER)
            while self._is_behind and self._send_batch():
                pass
            recorder = self._recorder
            with self._lock:
                if self._exit and not self._is_behind:
                    shut(recorder.input)
            if recorder.state == records.STALLED:
                break
            if recorder.has_ended:
                if recorder.state == records.DONE or not may_replace:
                    break
                # One that dies again and again is started less and less often, and once more at the end.
                pause = 0.0 if monotonic() - recorder.started > _LONGEST_PAUSE else pause
                may_replace = not self._closing.wait(pause)
                pause = min(_LONGEST_PAUSE, 2 * pause + _FIRST_PAUSE)
                self._replace_recorder()
        self._finished.set()

    def _send_batch(self) -> bool:
        """False if the recorder has gone. While we are behind, no other thread writes to it."""
        batch, size = [], 0
        with self._lock:
            for record in self._held:
                batch.append(record)
                if (size := size + len(record[2]) + _RECORD_OVERHEAD) >= _BATCH_BYTES:
                    break
        data = b"".join([part for _, *parts in batch for part in parts])
        try:
            write_all(self._recorder.input, memoryview(data)[self._first_sent_up_to :])
        except OSError:
            return False
        traffic = [(sender, chunk) for sender, _, chunk in batch if chunk]
        # `in` is many times quicker than `count`, and most of a large message has no line end.
        lines = sum(chunk.count(b"\n") for _, chunk in traffic if b"\n" in chunk)
        with self._lock:
            for _ in batch:
                self._held.popleft()
            self._last_sent.update(traffic)
            self._recorder.lines_sent += lines
            self._held_bytes -= size
            self._first_sent_up_to = 0
            if not self._held:
                self._is_behind = False
                os.read(self._behind_flag[0], 1)
        return True

    def _start_recorder(self) -> RecorderProcess:
        return RecorderProcess(self._behind_flag[0], self._stderr, self._news.set)

    def _replace_recorder(self) -> None:
        self._stderr.add_lines(b"mcpsight: the recorder stopped, and is being replaced. Traffic is not affected.\n")
        successor = self._start_recorder()
        with self._lock:
            dead, self._recorder = self._recorder, successor
            os.close(dead.input)
            mid_line = [not self._last_sent[sender].endswith(b"\n") for sender in records.TRAFFIC]
            # The dead one may have had these, or a part of the first.
            waiting = [record for record in self._held if record[0] not in _SENT_TO_EACH]
            opening = [
                self._start(is_replacement=True),
                records.notice(records.RESUME, successor.inherit(dead), *mid_line),
            ]
            self._held = deque([(notice[0], notice, b"") for notice in opening] + waiting)
            if self._exit:
                self._held.append((records.EXIT, self._exit, b""))
            self._held_bytes = sum(len(body) + _RECORD_OVERHEAD for _, _, body in self._held)
            self._first_sent_up_to = 0
            self._fall_behind()
        self._news.set()

    def _start(self, is_replacement: bool) -> bytes:
        return records.notice(records.START, is_replacement, *self._about_server)
