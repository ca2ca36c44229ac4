"""Starts a server in a process group of its own, and leaves nothing of that group behind."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

KILL_AFTER = 1.5
_POLL = 0.01


def start(command: list[str], environment: dict[str, str], pipes: tuple[int, int, int]) -> subprocess.Popen[bytes]:
    if sys.platform == "win32":
        import shutil

        command = [shutil.which(command[0]) or command[0], *command[1:]]  # `npx` is `npx.cmd`.
    stdin, stdout, stderr = pipes
    # Descriptors that the client passed on are the server's. Our own are not inheritable.
    return subprocess.Popen(
        command,
        env=environment,
        stdin=stdin,
        stdout=stdout,
        stderr=stderr,
        start_new_session=True,
        close_fds=False,
    )


def send(group: int, signal_number: int) -> bool:
    """False if nothing of the group is left."""
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/T", "/F", "/PID", str(group)], capture_output=True, check=False)
        return False
    try:
        os.killpg(group, signal_number)
    except (ProcessLookupError, PermissionError):
        return False
    return True


def is_gone_within(group: int, seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while send(group, 0):
        if time.monotonic() >= deadline:
            return False
        time.sleep(_POLL)
    return True


def end(group: int) -> None:
    if send(group, signal.SIGTERM) and not is_gone_within(group, KILL_AFTER):
        send(group, signal.SIGKILL)


def widen(pipe: int) -> None:
    """A larger pipe carries a large message in fewer turns."""
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 256 * 1024)
