"""`mcpsight wrap`: starts the server, its recorder, and the forwarding of its streams, signals and exit status."""

import os
import sys

from mcpsight.record.stderr import warn
from mcpsight.record.taps.stdio.streams import occupy_closed_streams

if sys.platform == "win32":
    from mcpsight.record.taps.stdio.windows import ServerProcess
else:
    from mcpsight.record.taps.stdio.posix_server import ServerProcess

CANNOT_START = 127


def wrap(command: list[str], name: str | None, flags: dict[str, str | None]) -> None:
    """Ends the process, without the clean-up that would trip over a thread blocked on stdin."""
    try:
        server = ServerProcess(command, occupy_closed_streams())
    except OSError as error:
        server = None
        program = command[0].split(" ")[0] + " …" * (" " in command[0])
        warn(f"cannot start {program}: {error.strerror}. Give its absolute path, and each argument on its own.")
    # These load while the server starts.
    from mcpsight.record.taps.stdio.feed import RecorderFeed
    from mcpsight.record.taps.stdio.shared_stderr import SharedStderr

    if sys.platform == "win32":
        from mcpsight.record.taps.stdio.windows import Supervisor
    else:
        from mcpsight.record.taps.stdio.posix import Supervisor

    stderr = SharedStderr()
    feed = RecorderFeed(stderr, os.getpid(), name, command, flags, server is not None, stderr.carries_protocol)
    if server is None:
        feed.close(CANNOT_START, b"")
        os._exit(CANNOT_START)
    Supervisor(server, feed, stderr).run()
