"""Reading and writing the descriptors that a client hands over, whatever state they are in."""

import os
import select
import sys
import threading
from contextlib import suppress

STDIN, STDOUT, STDERR = 0, 1, 2
# A larger buffer would be mapped and unmapped for every read, which costs more than the read.
CHUNK = 64 * 1024


def read(source: int) -> bytes:
    """Empty at the end, which a terminal reports as an error."""
    while True:
        try:
            return os.read(source, CHUNK)
        except BlockingIOError:  # Some clients hand over non-blocking pipes.
            select.select([source], [], [])
        except OSError:
            return b""


def write_all(target: int, chunk: bytes | memoryview) -> None:
    while True:
        try:
            written = os.write(target, chunk)
        except BlockingIOError:
            select.select([], [target], [])
            continue
        if written == len(chunk):
            return
        chunk = memoryview(chunk)[written:]


def shut(descriptor: int) -> None:
    """Closes a pipe but keeps its number taken, since another thread may be about to use it."""
    nothing = os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, descriptor, inheritable=descriptor <= STDERR)
    os.close(nothing)


def widen(pipe: int) -> None:
    """A larger pipe carries a large message in fewer turns."""
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 256 * 1024)


def occupy_closed_streams() -> list[int]:
    """Returns those that were closed. Otherwise a pipe of ours would get such a number, and its traffic."""
    closed = []
    while (nothing := os.open(os.devnull, os.O_RDWR)) <= STDERR:
        os.set_inheritable(nothing, True)
        closed.append(nothing)
    os.close(nothing)
    return closed


def as_descriptors(*ours: int) -> list[tuple[int, ...]]:
    """For `os.posix_spawn`: these become the new process's 0, 1, 2 and so on."""
    assert sys.platform != "win32"
    return [(os.POSIX_SPAWN_DUP2, descriptor, number) for number, descriptor in enumerate(ours)]


def _stderr_is_stdout() -> bool:
    """True after `2>&1`. Windows gives all pipes the inode 0."""
    errors = os.fstat(STDERR)
    return errors.st_ino != 0 and not os.isatty(STDERR) and os.path.samestat(errors, os.fstat(STDOUT))


class SharedStderr:
    """Keeps the recorder's lines whole among the server's, which may arrive in pieces."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._is_mid_line = False
        self.carries_protocol = _stderr_is_stdout()

    def pass_on(self, chunk: bytes) -> None:
        with self._lock:
            self._is_mid_line = not chunk.endswith(b"\n")
            write_all(STDERR, chunk)

    def add_lines(self, lines: bytes) -> None:
        if self.carries_protocol:
            return
        with self._lock:
            try:
                write_all(STDERR, b"\n" * self._is_mid_line + lines)
            except OSError:
                return
            self._is_mid_line = False
