"""The recording half of `mcpsight wrap`. It reads what `feed` sends, on stdin."""

import marshal
import os
import select
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

import msgspec

from mcpsight import settings
from mcpsight.events import Moment, Sender
from mcpsight.log.append import stop_waiting_for_locks
from mcpsight.record.protocol.framing import LineFramer
from mcpsight.record.protocol.messages import canonical, decode
from mcpsight.record.protocol.observer import Exit
from mcpsight.record.protocol.session import Introductions, Origin
from mcpsight.record.recorder import Recorder
from mcpsight.record.stderr import warn, warn_and_use_default
from mcpsight.record.taps import bridges
from mcpsight.record.taps.agent import agent_id
from mcpsight.record.taps.stdio import records
from mcpsight.record.taps.stdio.inbox import Inbox
from mcpsight.record.taps.stdio.naming import server_name
from mcpsight.record.taps.stdio.scheduling import give_way_to_calls
from mcpsight.record.taps.stdio.streams import STDOUT, write_all
from mcpsight.record.taps.wrapped import is_recorded_further_out, session_id_of

_SENDERS: tuple[Sender, Sender] = ("client", "server")
# Traffic this recent may still be on its way here.
_IN_TRANSIT = 0.12
_STALLED_AFTER, _LEAST_WORK = 0.4, 0.002


class WrapRecording:
    def __init__(
        self,
        at: Moment,
        is_replacement: bool,
        forwarder_pid: int,
        name: str | None,
        command: list[str],
        flags: dict[str, str | None],
        has_started: bool,
        stderr_carries_protocol: bool,
    ) -> None:
        chosen = _off_the_protocol(settings.load(flags, warn_and_use_default), stderr_carries_protocol)
        if is_recorded_further_out(forwarder_pid):
            chosen = msgspec.structs.replace(chosen, output="none")
        if chosen.output == "file":
            bridges.announce(chosen.home, command, forwarder_pid)
        self.recorder = Recorder(name or server_name(command), chosen, command=command, known_by_name=bool(name))
        self.is_finished = False
        self.lines = 0
        # Calls are numbered within their session, so a replacement needs one of its own.
        session_id = (not is_replacement and session_id_of(forwarder_pid)) or os.urandom(8).hex()
        self._session = self.recorder.open(Origin(session_id, "wrap", "stdio", agent_id(forwarder_pid)), at)
        self._framers = LineFramer(), LineFramer()
        self._has_started = has_started
        self._noted = self._session.introductions
        self._is_ending = self._is_told_to_stop = False
        self._last_awake = at.mono
        self._handlers: dict[int, Callable[..., None]] = {
            records.RESUME: self._on_resume,
            records.MISSED: self._on_missed,
            records.CLIENT_LEFT: self._on_client_left,
            records.TOLD_TO_STOP: self._on_told_to_stop,
            records.ENDING: self._on_ending,
            records.EXIT: self._on_exit,
            records.SERVER_LOG: self._on_server_log,
        }

    def take(self, batch: list[records.Record]) -> None:
        attempt = self.recorder.attempt
        for kind, wall, mono, body in _with_logs_before_replies(batch):
            if self.is_finished:
                return
            self.was_awake(mono)
            if kind in records.TRAFFIC:
                attempt(self._on_traffic, Moment(wall, mono), kind, body)
            else:
                attempt(self._handlers[kind], Moment(wall, mono), *marshal.loads(body))

    def was_awake(self, mono: float) -> None:
        """Each record and each turn of the loop shows that the machine ran. A sleep can begin between any two."""
        if mono > self._last_awake:
            self.recorder.woke(mono - self._last_awake)
            self._last_awake = mono

    def note_for_replacement(self) -> bytes:
        """Empty unless the peers or the tools have changed."""
        before, self._noted = self._noted, self._session.introductions
        is_same = before.peers == self._noted.peers and before.tools is self._noted.tools
        return b"" if is_same else canonical(self._noted)

    def _on_traffic(self, at: Moment, sender: int, chunk: bytes) -> None:
        self.lines += records.lines_in(chunk)
        if sender == records.FROM_CLIENT:
            self._is_told_to_stop = False  # The server has outlived the signal, and is still in use.
        for frame in self._framers[sender].feed(chunk):
            self.recorder.receive(self._session, _SENDERS[sender], frame, at)

    def _on_server_log(self, at: Moment, chunk: bytes) -> None:
        self._session.server_logged(chunk)

    def _on_resume(self, at: Moment, lost: int, note: bytes, *mid_line: bool) -> None:
        for sender in records.TRAFFIC:
            self._on_missed(at, sender, 0, mid_line[sender])
        # Even if no message was lost, its chains and the counts behind its findings were.
        self.recorder.gap(max(1, lost), "the recorder died, and was replaced", at)
        if note:
            self._session.take_over(msgspec.json.decode(note, type=Introductions), at)

    def _on_missed(self, at: Moment, sender: int, lines: int, mid_line: bool) -> None:
        self._framers[sender].skip(mid_line)
        self.recorder.missed(lines, at)

    def _on_client_left(self, at: Moment) -> None:
        self._take_last_line(records.FROM_CLIENT, at)
        if not self._is_ending:  # A client that leaves because the server died does not excuse it.
            self._session.client_left()

    def _on_told_to_stop(self, at: Moment) -> None:
        self._is_told_to_stop = True

    def _on_ending(self, at: Moment) -> None:
        self._is_ending = True

    def _on_exit(self, at: Moment, code: int, stderr: bytes) -> None:
        self.is_finished = True
        self._take_last_line(records.FROM_SERVER, at)
        if self._is_told_to_stop:
            self._session.client_left()
        self.recorder.close(self._session, Exit(code, stderr.decode(errors="replace"), self._has_started), at)

    def _take_last_line(self, sender: int, at: Moment) -> None:
        """With no line end it counts if it is a whole message. Half of one is no stray print()."""
        for frame in self._framers[sender].finish():
            if decode(frame):
                self.recorder.receive(self._session, _SENDERS[sender], frame, at)


def _with_logs_before_replies(batch: list[records.Record]) -> list[records.Record]:
    """A server logs an exception before it replies, but two threads read the two streams, in either order."""
    for place in range(1, len(batch)):
        earlier, later = batch[place - 1], batch[place]
        if later[0] == records.SERVER_LOG and earlier[0] == records.FROM_SERVER and later[2] - earlier[2] < _IN_TRANSIT:
            batch[place - 1], batch[place] = later, earlier
    return batch


def _off_the_protocol(chosen: settings.Settings, stderr_carries_protocol: bool) -> settings.Settings:
    if chosen.output == "stdout" or (chosen.output == "stderr" and stderr_carries_protocol):
        advice = "Set output to stderr, apart from stdout."
        warn(f"{chosen.output} carries the protocol, so events go to {chosen.logs}. {advice}")
        return msgspec.structs.replace(chosen, output="file")
    return chosen


class _Receipts:
    def __init__(self) -> None:
        self._counts = 0, 0
        self._lock = threading.Lock()

    def send(self, state: int, recording: WrapRecording | None = None) -> None:
        note = b""
        if recording:
            self._counts = recording.lines, len(recording.recorder.open_calls)
            note = recording.note_for_replacement()
        with self._lock, suppress(OSError):
            write_all(STDOUT, records.RECEIPT.pack(*self._counts, state, len(note)) + note)

    def report_a_stall(self) -> None:
        """Once all is in our hands, the forwarder need not keep its client waiting for a disk."""
        time.sleep(_STALLED_AFTER)
        stop_waiting_for_locks()
        used = -1.0
        while used + _LEAST_WORK < (used := time.process_time()):
            time.sleep(2 * _STALLED_AFTER)
        self.send(records.STALLED)


def _forwarder_was_behind() -> bool:
    if sys.platform == "win32":
        return False
    return bool(select.select([records.BEHIND_FLAG], [], [], 0)[0] and os.read(records.BEHIND_FLAG, 1))


def _take_a_session() -> None:
    """Linux shares the processor out by session, so in the client's our work would lengthen its slowest calls."""
    if sys.platform == "linux":
        with suppress(OSError):
            os.setpgid(0, os.getpgid(os.getppid()))  # The leader of a group may not start a session.
            os.setsid()


def main() -> None:
    _take_a_session()
    give_way_to_calls()
    receipts = _Receipts()
    inbox = Inbox(on_end=receipts.report_a_stall)
    batch: list[records.Record] | None = []
    while batch == []:
        batch = inbox.take(None)
    if batch is None:
        return
    _, wall, mono, details = batch.pop(0)
    recording = WrapRecording(Moment(wall, mono), *marshal.loads(details))
    recorder, is_quiet = recording.recorder, False
    while batch is not None:
        now = Moment.now()
        recording.take(batch)
        recording.was_awake(now.mono)
        if is_quiet:
            recorder.advance(Moment(now.wall - _IN_TRANSIT, now.mono - _IN_TRANSIT))
        recorder.flush()
        receipts.send(records.DONE if recording.is_finished else records.WORKING, recording)
        if recording.is_finished:
            return
        batch = inbox.take(recorder.poll_interval)
        is_quiet = batch == [] and not inbox.is_cut_short
    if inbox.is_cut_short or _forwarder_was_behind():
        recorder.gap(1, "wrap ended before it had handed over its last messages, one or more", Moment.now())
    recorder.flush()


if __name__ == "__main__":
    main()
    os._exit(0)
