"""The helper process. Notes come on stdin, and its answers go to the socket that it finds as stdout."""

import os
import select
import socket
import sys
import threading
import time
from contextlib import suppress
from functools import partial

import msgspec

from mcpsight.record import stderr
from mcpsight.record.taps.harmless import harmless
from mcpsight.record.taps.inprocess import notes
from mcpsight.record.taps.inprocess.desk import Desk
from mcpsight.record.taps.stdio.streams import CHUNK, STDIN, STDOUT, read, shut
from mcpsight.record.taps.worker import WORKER

# While we are not waiting on the pipe, a note costs the server no wake-up.
_PAUSE = 0.01
_TIME_AFTER_THE_SERVER = 60


class _Server:
    def __init__(self) -> None:
        self._socket = socket.socket(fileno=os.dup(STDOUT))
        self._socket.setblocking(True)
        self._speaking = threading.Lock()
        shut(STDOUT)

    def tell(self, number: int, answer: bytes = b"") -> None:
        with self._speaking, suppress(OSError):
            self._socket.sendall(notes.pack((number, answer), bytearray()))

    def borrow_streams(self) -> None:
        """The server lends one before the first note whose events go there."""
        assert sys.platform != "win32"
        with suppress(OSError):
            while select.select([self._socket], [], [], 0)[0]:
                stream, descriptors, *_ = socket.recv_fds(self._socket, 1, 1)
                if not descriptors:
                    return
                os.dup2(descriptors[0], stream[0])
                os.close(descriptors[0])

    def answer(self, question: notes.Question, desk: Desk) -> None:
        if question.wish == "drain":
            WORKER.after_writing(partial(self.tell, question.number))
        elif question.wish == "count":
            self.tell(question.number, msgspec.msgpack.encode(desk.counts()))
        else:
            WORKER.finish(question.seconds)
            self.tell(question.number)


def main(server_pid: int) -> None:
    server, desk = _Server(), Desk(server_pid)
    stderr.send_warnings_to(partial(server.tell, notes.WARNING))
    server.tell(notes.READY)
    received = bytearray()
    while chunk := read(STDIN):
        server.borrow_streams()
        received += chunk
        for data in notes.split_off(received):
            with harmless:
                if isinstance(note := notes.decode(data), notes.Question):
                    server.answer(note, desk)
                else:
                    desk.take(note)
        if len(chunk) < CHUNK // 4 and not received:
            time.sleep(_PAUSE)
    if received:
        desk.take_over("the server ended before it had handed over its last messages, one or more")
    WORKER.write_backlog(_TIME_AFTER_THE_SERVER)
