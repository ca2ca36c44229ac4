"""Tells a signal that was sent to the forwarder alone from one that the server has had too.

A terminal's Ctrl-C, a signal to the process group and one to the whole tree all reach the server by themselves.
Passing those on would deliver them twice, and a second signal makes many servers quit without saving. The system does
not say whom a signal was sent to, so a sleeping shell, the sentinel, runs beside the server: whatever reaches both
kills it.

If the forwarder is killed, that shell kills the server.
"""

import os
import signal
import sys
from collections.abc import Collection
from contextlib import suppress

from mcpsight.record.taps.stdio.streams import STDERR, as_descriptors

assert sys.platform != "win32"

# Its stdin ends only if the forwarder dies. It holds the server's stdin (as its stdout) so that the server is
# killed before it can see its input end, and then takes over the server's stderr for children that live on.
# bash ignores QUIT unless it is trapped.
_SCRIPT = """ulimit -c 0; trap 'exit 131' QUIT; read -r _ && exit
kill -9 "$1" 2>/dev/null; exec cat <&3 >&2 2>/dev/null"""


def is_sleeping(pid: int) -> bool:
    """Whether Linux shows every thread of a signal's sender asleep, and of any helper that it runs, such as `pkill`."""
    try:
        for thread in os.listdir(f"/proc/{pid}/task"):
            with open(f"/proc/{pid}/task/{thread}/stat", "rb") as stat:
                if stat.read().rpartition(b") ")[2][:1] not in b"SZ":
                    return False
            with open(f"/proc/{pid}/task/{thread}/children", "rb") as children:
                if not all(is_sleeping(child) for child in map(int, children.read().split()) if child != os.getpid()):
                    return False
    except OSError:
        return False
    return True


class SignalSentinel:
    def __init__(self, server_pid: int, to_server: int, from_stderr: int, signals: Collection[int]) -> None:
        its_in, self._leash = os.pipe()
        descriptors = as_descriptors(its_in, to_server, STDERR, from_stderr)
        command = ["sh", "-c", _SCRIPT, "sentinel", str(server_pid)]
        self._pid: int | None = None
        self._signal: int | None = None
        with suppress(OSError):  # With no shell, every signal is passed on.
            self._pid = os.posix_spawn(
                "/bin/sh", command, {"PATH": os.defpath}, file_actions=descriptors, setsigmask=(), setsigdef=signals
            )
        os.close(its_in)

    def has_had_a_signal(self) -> bool:
        self._collect(os.WNOHANG)
        return self._signal is not None

    def stop(self) -> int | None:
        """Ends the shell, and returns the signal that it had, if any. One that is pending kills it before it reads."""
        if self._pid:
            with suppress(OSError):
                os.write(self._leash, b"\n")
            os.kill(self._pid, signal.SIGCONT)
        self._collect(0)
        os.close(self._leash)
        return self._signal

    def _collect(self, options: int) -> None:
        if self._pid and (ended := os.waitpid(self._pid, options))[0]:
            code = os.waitstatus_to_exitcode(ended[1])
            self._pid, self._signal = None, -code if code < 0 else code - 128 if code > 128 else None
