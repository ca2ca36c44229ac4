"""A server's handle on its helper: the process that records for it, so that the work holds up no call."""

import os
import re
import select
import socket
import subprocess
import sys
import threading
from array import array
from collections import deque
from collections.abc import Callable
from contextlib import suppress

import psutil

from mcpsight.record.stderr import say
from mcpsight.record.taps.heartbeat import is_serverless
from mcpsight.record.taps.inprocess import notes
from mcpsight.record.taps.stdio.recorder_process import PYTHON, environment_for_python
from mcpsight.record.taps.stdio.streams import CHUNK, read, widen

# Some inits collect theirs only now and then.
_MOST_ZOMBIES = 64
_TIME_TO_DETACH = 1.0
_LARGEST_SPARE = 1024 * 1024


def can_have_a_helper() -> bool:
    # In a frozen or embedded Python, `sys.executable` is the server itself.
    is_python = re.match(r"python|pypy", os.path.basename(sys.executable or "").lower()) and not hasattr(sys, "frozen")
    return bool(is_python) and sys.platform != "win32" and not is_serverless() and _orphans_are_reaped()


def _orphans_are_reaped() -> bool:
    """In a container with no init, each helper would stay as a zombie."""
    with suppress(psutil.Error, OSError):
        if psutil.LINUX:
            return sum(child.status() == psutil.STATUS_ZOMBIE for child in psutil.Process(1).children()) < _MOST_ZOMBIES
    return True


class Helper:
    """It has none of the server's descriptors, and ends when the server does."""

    def __init__(
        self, spare_buffers: deque[bytearray], on_answer: Callable[[int, bytes], None], on_end: Callable[[], None]
    ) -> None:
        assert sys.platform != "win32"
        self.is_lost = False
        self._unread: list[bytearray] | None = []
        """All that it was given, until it says that it has started."""
        self.begun: bytearray | None = None
        """The note that the pipe has taken only a part of."""
        self._written = 0
        self._spare_buffers = spare_buffers
        self._socket, its_socket = socket.socketpair()
        self._socket.setblocking(True)
        # We keep the reading end open too, since a server may not ignore SIGPIPE.
        self._its_input, self._pipe = os.pipe()
        os.set_blocking(self._pipe, False)
        widen(self._pipe)
        try:
            with its_socket:
                starter = subprocess.Popen(
                    [*PYTHON, "-m", "mcpsight.record.taps.inprocess.detach", str(os.getpid())],
                    env=environment_for_python(),
                    stdin=self._its_input,
                    stdout=its_socket.fileno(),
                    stderr=subprocess.DEVNULL,
                    start_new_session=True,
                )
            # It is the server's child for some milliseconds, in which a tool's `os.wait` must not find it.
            with suppress(subprocess.TimeoutExpired):
                starter.wait(_TIME_TO_DETACH)
            arguments = starter, on_answer, on_end
            threading.Thread(target=self._listen, args=arguments, name="mcpsight-helper", daemon=True).start()
        except BaseException:
            self.close()
            raise

    def give(self, note: bytearray) -> bool:
        """False if some of it did not fit. `write` must then succeed before the next note is given."""
        if (unread := self._unread) is not None:
            unread.append(note)
        self.begun, self._written = note, 0
        return self.write()

    def write(self) -> bool:
        # Taken away first, since a signal handler may raise just after the write, which must not be repeated.
        note, self.begun = self.begun, None
        assert note
        try:
            self._written += os.write(self._pipe, memoryview(note)[self._written :] if self._written else note)
        except BlockingIOError:
            self.begun = note
            return False
        if self._written < len(note):
            self.begun = note
            return False
        if self._unread is None and self._written <= _LARGEST_SPARE:
            self._spare_buffers.append(note)
        return True

    def has_room_within(self, seconds: float) -> bool:
        assert sys.platform != "win32"
        poll = select.poll()
        poll.register(self._pipe, select.POLLOUT)
        return bool(poll.poll(1000 * seconds))

    def lend(self, stream: int) -> None:
        """Makes this descriptor of ours the helper's too, under the same number."""
        assert sys.platform != "win32"
        rights = socket.SOL_SOCKET, socket.SCM_RIGHTS, array("i", [stream])
        try:
            self._socket.sendmsg([bytes([stream])], [rights], socket.MSG_DONTWAIT | getattr(socket, "MSG_NOSIGNAL", 0))
        except OSError:
            self.is_lost = True

    def dismiss(self) -> list[bytearray] | None:
        """If it has yet to start, this takes back all that it was given, and returns that."""
        unread = self._unread
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()
        os.close(self._pipe)
        while unread and read(self._its_input):
            pass
        os.close(self._its_input)
        return unread

    def close(self) -> None:
        self._socket.close()
        os.close(self._pipe)
        os.close(self._its_input)

    def _listen(
        self, starter: "subprocess.Popen[bytes]", on_answer: Callable[[int, bytes], None], on_end: Callable[[], None]
    ) -> None:
        starter.wait()
        received = bytearray()
        while chunk := self._receive():
            received += chunk
            for number, answer in map(notes.decode_answer, notes.split_off(received)):
                if number == notes.READY:
                    self._unread = None
                elif number == notes.WARNING:
                    say(answer)
                else:
                    on_answer(number, answer)
        self.is_lost = True
        on_end()

    def _receive(self) -> bytes:
        with suppress(OSError):
            return self._socket.recv(CHUNK)
        return b""
