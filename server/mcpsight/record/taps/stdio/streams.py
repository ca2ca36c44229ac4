"""Reading and writing the descriptors that a client hands over, whatever state they are in."""

import os
import select
import sys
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
