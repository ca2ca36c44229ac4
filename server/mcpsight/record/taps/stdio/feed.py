"""Forwards traffic with a copy to the recorder, and replaces a recorder that dies.

A small message goes straight into the recorder's pipe, where it survives us. What does not fit
waits here, since traffic never waits for the recorder.
"""

from __future__ import annotations

import marshal
import os
import sys
import threading
from collections import deque
from time import monotonic, time

from mcpsight.record.taps.stdio import records
from mcpsight.record.taps.stdio.recorder_process import RecorderProcess
from mcpsight.record.taps.stdio.shared_stderr import SharedStderr
from mcpsight.record.taps.stdio.streams import shut, write_all

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_MOST_HELD_BYTES = 256 * 1024 * 1024
_RECORD_OVERHEAD = 200
_LOG_BYTES = 16 * 1024
_BATCH_BYTES = 256 * 1024
# A large message is forwarded first, and sent to the recorder this much later.
_LARGE_MESSAGE_DELAY = 0.02
_SILENT_FOR = 5.0
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 60.0
# Before Python 3.12, a write to a full pipe on Windows always waits.
_LARGEST_SENT_AT_ONCE = -1 if sys.platform == "win32" else 32 * 1024
# A recorder that replaces a dead one is sent these records again.
_SENT_TO_EACH = (records.START, records.RESUME, records.EXIT)
_pack = records.HEADER.pack


class RecorderFeed:
    def __init__(self, stderr: SharedStderr, *about_server: object) -> None:
        self._stderr, self._about_server = stderr, about_server
        self._lock = threading.Lock()
        self._wake, self._closing, self._finished = threading.Event(), threading.Event(), threading.Event()
        self._in_order: deque[records.Record] = deque()
        self._held: deque[records.Record] = deque()
        self._held_bytes = 0
        self._first_sent_up_to = 0
        """How many bytes of the first held record the recorder has had."""
        self._is_behind = False
        self._behind_flag = os.pipe()
        self._missed: dict[int, tuple[int, bool]] = {}
        """For each sender, the lines that were dropped, and whether the last was cut."""
        self._last_sent = dict.fromkeys(records.TRAFFIC, b"\n")
        self._exit: records.Record | None = None
        self._recorder = self._start_recorder()
        self.notify(records.START, False, *about_server)
        threading.Thread(target=self._deliver, daemon=True).start()

    def forward_request(self, target: int, chunk: bytes) -> None:
        """The copy is sent while the server works, but queued first, or a fast reply could overtake it."""
        self._in_order.append((records.FROM_CLIENT, time(), monotonic(), chunk))
        try:
            write_all(target, chunk)
        finally:
            self._send()

    def forward_reply(self, target: int, chunk: bytes) -> None:
        """The copy goes first, since a client may kill us as soon as it has read the reply."""
        self._in_order.append((records.FROM_SERVER, time(), monotonic(), chunk))
        self._send()
        write_all(target, chunk)

    def forward_log(self, chunk: bytes) -> None:
        """An exception in the server's stderr may explain a failed call. Under load the copy is left out."""
        if not self._is_behind and (b"Error" in chunk or b"Exception" in chunk):
            self.notify(records.SERVER_LOG, chunk[-_LOG_BYTES:])
        self._stderr.pass_on(chunk)

    def notify(self, kind: int, *details: object) -> None:
        self._in_order.append(_notice(kind, *details))
        self._send()

    def close(self, exit_code: int, stderr_tail: bytes, is_hurried: Callable[[], bool] = lambda: False) -> None:
        """Waits until all is recorded. A recorder that has stalled, or that the client will not wait for, goes on."""
        self._send()
        with self._lock:
            self._report_missed(*records.TRAFFIC)
            self._closing.set()
            self._exit = _notice(records.EXIT, exit_code, stderr_tail)
            self._hold(self._exit)
        self._wake.set()
        progress, deadline = (-1, -1), 0.0
        while not self._finished.wait(0.05) and (self._is_behind or not is_hurried()):
            if progress != (progress := (self._recorder.receipts, self._held_bytes)):
                deadline = monotonic() + _SILENT_FOR
            if monotonic() > deadline:
                return

    def _send(self) -> None:
        with self._lock:
            while self._in_order:
                kind, wall, mono, body = record = self._in_order.popleft()
                if not self._is_behind and len(body) <= _LARGEST_SENT_AT_ONCE:
                    data = _pack(kind, wall, mono, len(body)) + body
                    try:
                        sent = os.write(self._recorder.input, data)
                    except OSError:
                        sent = 0
                    if sent == len(data):
                        self._note_sent(kind, body)
                        continue
                    self._first_sent_up_to = sent
                if kind in records.TRAFFIC and self._held_bytes >= _MOST_HELD_BYTES:
                    self._miss(kind, body)
                else:
                    self._report_missed(kind)
                    self._hold(record)

    def _note_sent(self, kind: int, body: bytes) -> None:
        if kind in records.TRAFFIC:
            self._recorder.lines_sent += records.lines_in(body)
            self._last_sent[kind] = body

    def _hold(self, record: records.Record) -> None:
        self._held.append(record)
        self._held_bytes += len(record[3]) + _RECORD_OVERHEAD
        if not self._is_behind:
            self._is_behind = True
            os.write(self._behind_flag[1], b"!")
            self._wake.set()

    def _miss(self, sender: int, chunk: bytes) -> None:
        if sender not in self._missed:
            self._hold(_notice(records.MISSED, sender, 0, True))
        lines, _ = self._missed.get(sender, (0, False))
        self._missed[sender] = lines + records.lines_in(chunk), not chunk.endswith(b"\n")

    def _report_missed(self, *senders: int) -> None:
        for sender in self._missed.keys() & senders:
            lines, mid_line = self._missed.pop(sender)
            self._hold(_notice(records.MISSED, sender, lines + mid_line, mid_line))

    def _deliver(self) -> None:
        pause, may_replace = 0.0, True
        while True:
            self._wake.wait()
            self._wake.clear()
            if self._is_behind and sys.platform != "win32":
                self._closing.wait(_LARGE_MESSAGE_DELAY)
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
                if (size := size + len(record[3]) + _RECORD_OVERHEAD) >= _BATCH_BYTES:
                    break
        data = b"".join([part for *head, body in batch for part in (_pack(*head, len(body)), body)])
        try:
            write_all(self._recorder.input, memoryview(data)[self._first_sent_up_to :])
        except OSError:
            return False
        with self._lock:
            for kind, _, _, body in batch:
                self._held.popleft()
                self._note_sent(kind, body)
            self._held_bytes -= size
            self._first_sent_up_to = 0
            if not self._held:
                self._report_missed(*records.TRAFFIC)
            if not self._held:
                self._is_behind = False
                os.read(self._behind_flag[0], 1)
        return True

    def _start_recorder(self) -> RecorderProcess:
        return RecorderProcess(self._behind_flag[0], self._stderr, self._wake.set)

    def _replace_recorder(self) -> None:
        self._stderr.add_lines(b"mcpsight: the recorder stopped, and is being replaced. Traffic is not affected.\n")
        successor = self._start_recorder()
        with self._lock:
            dead, self._recorder = self._recorder, successor
            os.close(dead.input)
            mid_line = [not self._last_sent[sender].endswith(b"\n") for sender in records.TRAFFIC]
            # Held records are sent again from their start, even if the dead recorder had a part of them.
            waiting = [record for record in self._held if record[0] not in _SENT_TO_EACH]
            lost = successor.inherit(dead)
            self._held.clear()
            self._held_bytes = self._first_sent_up_to = 0
            self._hold(_notice(records.START, True, *self._about_server))
            self._hold(_notice(records.RESUME, lost, dead.note_for_replacement, *mid_line))
            for record in [*waiting, self._exit] if self._exit else waiting:
                self._hold(record)
        self._wake.set()


def _notice(kind: int, *details: object) -> records.Record:
    return kind, time(), monotonic(), marshal.dumps(details)  # type: ignore[arg-type]
