"""The recording half of `mcpsight wrap`. It reads what `feed` sends, on stdin."""

import marshal
import os
import threading
from contextlib import suppress
from queue import Empty, Queue
from typing import Any

from mcpsight import settings
from mcpsight.events import Moment, Sender
from mcpsight.record.protocol.framing import LineFramer
from mcpsight.record.protocol.messages import decode
from mcpsight.record.protocol.observer import Exit
from mcpsight.record.protocol.session import Origin
from mcpsight.record.recorder import Recorder
from mcpsight.record.stderr import warn_and_use_default
from mcpsight.record.taps.agent import agent_id
from mcpsight.record.taps.stdio import process_group

Batch = list[tuple[Any, ...]]

# Traffic this recent may still be on its way here.
_IN_TRANSIT = 0.12


class Recording:
    def __init__(
        self,
        at: Moment,
        session_id: str,
        name: str,
        named_by_user: bool,
        command: list[str],
        flags: dict[str, Any],
        server_pid: int | None,
    ) -> None:
        chosen = settings.load(flags, warn_and_use_default)
        self.recorder = Recorder(name, chosen, command=command, known_by_name=named_by_user)
        self.server_pid = server_pid
        self.finished = False
        self._session = self.recorder.open(Origin(session_id, "wrap", "stdio", agent_id(os.getppid())), at)
        self._framers: dict[Sender, LineFramer] = {"client": LineFramer(), "server": LineFramer()}
        self._ended: Moment | None = None

    def on_bytes(self, at: Moment, sender: Sender, chunk: bytes) -> None:
        for frame in self._framers[sender].feed(chunk):
            self.recorder.receive(self._session, sender, frame, at)

    def on_missed(self, at: Moment, sender: Sender, lines: int, mid_line: bool) -> None:
        self._framers[sender].skip(mid_line)
        self.recorder.missed(lines, at)

    def on_client_left(self, at: Moment) -> None:
        self._take_last_line("client", at)
        if self._ended is None:  # A client that leaves because the server died does not excuse it.
            self._session.client_left()

    def on_stopped(self, at: Moment) -> None:
        self._session.client_left()

    def on_ending(self, at: Moment) -> None:
        self._ended = self._ended or at

    def on_exit(self, at: Moment, code: int, stderr: bytes, started: bool) -> None:
        self.finished = True
        self._take_last_line("server", at)
        self.recorder.close(self._session, Exit(code, stderr.decode(errors="replace"), started), at)

    def _take_last_line(self, sender: Sender, at: Moment) -> None:
        """With no line end it counts if it is a whole message. Half of one is no stray print()."""
        for frame in self._framers[sender].finish():
            if decode(frame):
                self.recorder.receive(self._session, sender, frame, at)


def _read(batches: Queue[Batch | None]) -> None:
    with open(0, "rb", closefd=False) as feed, suppress(EOFError, ValueError):
        while size := int.from_bytes(feed.read(4)):
            batches.put(marshal.loads(feed.read(size)))
    batches.put(None)


def main() -> None:
    batches: Queue[Batch | None] = Queue(maxsize=2)
    threading.Thread(target=_read, args=[batches], daemon=True).start()
    first = batches.get()
    if not first:
        return
    _, wall, mono, *details = first.pop(0)
    recording = Recording(Moment(wall, mono), *details)
    recorder = recording.recorder
    batch: Batch | None = first
    while batch is not None:
        for kind, wall, mono, *details in batch:
            recorder.attempt(getattr(recording, f"on_{kind}"), Moment(wall, mono), *details)
            if recording.finished:
                recorder.flush()
                return
        recorder.flush()
        before, batch = Moment.now(), []
        with suppress(Empty):
            batch = batches.get(timeout=recorder.patience)
        now = Moment.now()
        recorder.woke(now.mono - before.mono)
        if batch == []:
            recorder.advance(Moment(now.wall - _IN_TRANSIT, now.mono - _IN_TRANSIT))
    # The wrapper was killed, and could not end the server.
    if recording.server_pid:
        process_group.end(recording.server_pid)


if __name__ == "__main__":
    main()
    os._exit(0)
