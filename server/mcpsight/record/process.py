"""Names the recording process, so that a reader on the same machine can tell an open call from a killed one."""

import os
import socket
from contextlib import suppress
from functools import cache

from mcpsight.hashing import digest

# A process's start time is counted from the boot, and moves when the clock is set.
_CLOCK_SLACK_SECONDS = 60


def process_id() -> str:
    return f"{_machine()}:{os.getpid()}"


def is_running(process: str, seen_at: float) -> bool | None:
    """Whether the process that had this id at `seen_at` still runs. None if it is another machine's."""
    import psutil  # Only readers need it.

    machine, _, pid = process.partition(":")
    if machine != _machine():
        return None
    try:
        found = psutil.Process(int(pid))
        return bool(found.status() != psutil.STATUS_ZOMBIE and found.create_time() <= seen_at + _CLOCK_SLACK_SECONDS)
    except psutil.NoSuchProcess:
        return False
    except (psutil.Error, ValueError, OverflowError):
        return None


@cache
def _machine() -> str:
    """A container has process numbers of its own, even where it has the host's name."""
    namespace = ""
    with suppress(OSError):
        namespace = os.readlink("/proc/self/ns/pid")
    return digest(f"{socket.gethostname()} {namespace}", 4)
