"""Carries the wrapper's copy of the traffic to its recorder, which is a process of its own.

In a thread, parsing would hold the interpreter's lock while traffic waited, and a crash would take
the traffic with it. A record is `(kind, wall time, monotonic time, *details)`.
"""

import marshal
import os
import subprocess
import sys
import threading
import time
from collections import deque
from contextlib import suppress

from mcpsight.record.stderr import warn
from mcpsight.record.taps.backlog import Backlog

_STALLED_AFTER = 5.0
_STDERR_CHUNKS, _STDERR_BYTES, _STDERR_SECONDS = 128, 16 * 1024, 5.0


class Feed:
    def __init__(self) -> None:
        self._backlog: Backlog[tuple[object, ...]] = Backlog()
        self._missed: dict[str, tuple[int, bool]] = {}
        self._stderr: deque[tuple[float, bytes]] = deque(maxlen=_STDERR_CHUNKS)
        self._batches_sent = 0
        self._thread = threading.Thread(target=self._deliver, daemon=True)
        self._thread.start()

    def tell(self, kind: str, *details: object) -> None:
        self._backlog.put((kind, time.time(), time.monotonic(), *details))

    def copy(self, sender: str, chunk: bytes) -> None:
        if self._backlog.is_full:
            if sender not in self._missed:
                self.tell("missed", sender, 0, True)
            lines, _ = self._missed.get(sender, (0, False))
            self._missed[sender] = lines + chunk.count(b"\n"), not chunk.endswith(b"\n")
            return
        if sender in self._missed:
            self._own_up(sender)
        self._backlog.put(("bytes", time.time(), time.monotonic(), sender, chunk), len(chunk))

    def copy_stderr(self, chunk: bytes) -> None:
        self._stderr.append((time.monotonic(), chunk[-_STDERR_BYTES:]))

    def close(self, exit_code: int, started: bool = True) -> None:
        """Waits until all is recorded, unless the recorder has stalled."""
        for sender in list(self._missed):
            self._own_up(sender)
        since = time.monotonic() - _STDERR_SECONDS
        last_words = b"".join(chunk for when, chunk in self._stderr.copy() if when >= since)
        self.tell("exit", exit_code, last_words[-4 * _STDERR_BYTES :], started)
        progress = -1
        while self._thread.is_alive() and progress != self._batches_sent:
            progress = self._batches_sent
            self._thread.join(_STALLED_AFTER)

    def _own_up(self, sender: str) -> None:
        lines, mid_line = self._missed.pop(sender)
        self.tell("missed", sender, lines + mid_line, mid_line)

    def _deliver(self) -> None:
        batch = self._backlog.take()  # The server starts first.
        # In a session of its own, it outlives a signal to ours and writes what it has.
        command = [sys.executable, "-P", "-m", "mcpsight.record.taps.stdio.recording"]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)} if "PYTHONPATH" in os.environ else None
        with (
            suppress(OSError),
            subprocess.Popen(
                command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True
            ) as recorder,
        ):
            assert recorder.stdin
            while True:
                data = marshal.dumps(batch)
                recorder.stdin.write(len(data).to_bytes(4))
                recorder.stdin.write(data)
                recorder.stdin.flush()
                self._batches_sent += 1
                if any(record[0] == "exit" for record in batch):
                    return
                batch = self._backlog.take()
        warn("the recorder has stopped. Traffic still flows; restart the server to record it again.")
        while not any(record[0] == "exit" for record in batch):
            batch = self._backlog.take()
