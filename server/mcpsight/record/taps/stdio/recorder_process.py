"""The forwarder's handle on one recorder process."""

from __future__ import annotations

import os
import sys
import threading
import time

from mcpsight.record.taps.stdio import records
from mcpsight.record.taps.stdio.shared_stderr import SharedStderr
from mcpsight.record.taps.stdio.streams import as_descriptors, read, widen

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

PYTHON = [sys.executable, "-S", "-P"]
_COMMAND = [*PYTHON, "-m", "mcpsight.record.taps.stdio.recording"]


class RecorderProcess:
    """It has none of the client's streams, so it can finish its work after the client has left."""

    def __init__(self, behind_flag: int, stderr: SharedStderr, on_change: Callable[[], None]) -> None:
        self.lines_sent = self._lines_recorded = self._open_calls = 0
        self.receipts = 0
        self.note_for_replacement = b""
        self._lost_before = 0
        self.state = records.WORKING
        self.has_ended = False
        self.started = time.monotonic()
        pipes = os.pipe(), os.pipe(), os.pipe()
        (its_in, self.input), (receipts, its_out), (warnings, its_err) = pipes
        if sys.platform != "win32":
            widen(self.input)
            os.set_blocking(self.input, False)
        try:
            self._reap = _spawn(its_in, its_out, its_err, behind_flag)
        except OSError:
            self._reap = lambda: None  # Its pipes close, as if it had died at once.
        for descriptor in (its_in, its_out, its_err):
            os.close(descriptor)
        self._relay = threading.Thread(target=_relay_lines, args=(warnings, stderr), daemon=True)
        self._relay.start()
        threading.Thread(target=self._listen, args=(receipts, on_change), daemon=True).start()

    def inherit(self, dead: RecorderProcess) -> int:
        """Returns what a dead recorder lost with no `gap`: unwritten messages, and the ends of its open calls."""
        self._lost_before = dead._lost_before + dead.lines_sent - dead._lines_recorded + dead._open_calls
        self.note_for_replacement = dead.note_for_replacement
        return self._lost_before

    def _listen(self, receipts: int, on_change: Callable[[], None]) -> None:
        with open(receipts, "rb") as stream:
            while len(receipt := stream.read(records.RECEIPT.size)) == records.RECEIPT.size:
                self._lines_recorded, self._open_calls, self.state, note_size = records.RECEIPT.unpack(receipt)
                if note_size and len(note := stream.read(note_size)) == note_size:
                    self.note_for_replacement = note
                self.receipts += 1
                self._lost_before = 0
                if self.state == records.STALLED:
                    on_change()
        self._reap()
        self._relay.join(1)  # For its last warnings. A client that does not read stderr would hold this up for ever.
        self.has_ended = True
        on_change()


def _relay_lines(source: int, stderr: SharedStderr) -> None:
    begun = b""
    while chunk := read(source):
        lines, line_end, begun = (begun + chunk).rpartition(b"\n")
        if line_end:
            stderr.add_lines(lines + line_end)
    os.close(source)


def environment_for_python() -> dict[str, str]:
    """The client's variables for Python are meant for its server. The recorder finds modules where we do."""
    ours = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    if "PYTHONHOME" in os.environ and not sys.flags.ignore_environment:
        ours["PYTHONHOME"] = os.environ["PYTHONHOME"]
    package_folder = __file__.rpartition(os.path.join("mcpsight", "record"))[0]
    return ours | {"PYTHONPATH": os.pathsep.join([*filter(None, sys.path), package_folder])}


if sys.platform == "win32":

    def _spawn(stdin: int, stdout: int, stderr: int, behind_flag: int) -> Callable[[], object]:
        import subprocess

        # With a console of its own, it does not hear the client's Ctrl-C.
        flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
        return subprocess.Popen(
            _COMMAND, env=environment_for_python(), stdin=stdin, stdout=stdout, stderr=stderr, creationflags=flags
        ).wait

else:

    def _spawn(stdin: int, stdout: int, stderr: int, behind_flag: int) -> Callable[[], object]:
        # In a group of its own, and with the signals that we block, it outlives us and writes what it has.
        # Not `setsid`, which a Python that was built for older systems lacks, as conda's does.
        descriptors = as_descriptors(stdin, stdout, stderr, behind_flag)
        pid = os.posix_spawn(sys.executable, _COMMAND, environment_for_python(), file_actions=descriptors, setpgroup=0)
        return lambda: os.waitpid(pid, 0)
