"""Stands between a client and its server on Windows, where the only signals are a console's, which reach both."""

import ctypes
import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from functools import partial

from mcpsight.record.taps.stdio import records
from mcpsight.record.taps.stdio.batch_files import command_line
from mcpsight.record.taps.stdio.feed import RecorderFeed
from mcpsight.record.taps.stdio.pump import Pump
from mcpsight.record.taps.stdio.shared_stderr import SharedStderr
from mcpsight.record.taps.stdio.streams import STDERR, STDIN, STDOUT, shut

assert sys.platform == "win32"

import msvcrt  # noqa: E402

_TIME_TO_EXIT = 0.1


class ServerProcess:
    def __init__(self, command: list[str], closed_streams: list[int]) -> None:
        for stream in (STDIN, STDOUT, STDERR):
            msvcrt.setmode(stream, os.O_BINARY)
        (its_in, self.stdin), (self.stdout, its_out), (self.stderr, its_err) = os.pipe(), os.pipe(), os.pipe()
        program = shutil.which(command[0]) or command[0]  # `npx` is `npx.cmd`.
        is_batch = program.lower().endswith((".cmd", ".bat"))
        shell = os.path.join(os.environ.get("SYSTEMROOT", "C:\\Windows"), "System32", "cmd.exe")
        try:
            self.process = subprocess.Popen(
                command_line(program, command[1:]) if is_batch else command,
                executable=shell if is_batch else program,
                stdin=its_in,
                stdout=its_out,
                stderr=its_err,
            )
        finally:
            for descriptor in (its_in, its_out, its_err):
                os.close(descriptor)
        self.pid = self.process.pid
        _kill_with_us(self.pid)


class Supervisor:
    def __init__(self, server: ServerProcess, feed: RecorderFeed, stderr: SharedStderr) -> None:
        self._server, self._feed, self._stderr = server, feed, stderr
        self._is_told_to_stop = False
        for number in (signal.SIGINT, signal.SIGBREAK):
            signal.signal(number, self._note_signal)
        Pump(STDIN, partial(feed.forward_request, server.stdin), self._end_input, partial(shut, STDIN))
        self._outputs = [
            Pump(server.stdout, partial(feed.forward_reply, STDOUT), self._end_output, self._refuse_output),
            Pump(server.stderr, feed.forward_log, lambda: None, partial(shut, server.stderr)),
        ]

    def run(self) -> None:
        status = self._server.process.wait()
        self._feed.notify(records.ENDING)
        if self._is_told_to_stop:
            self._feed.notify(records.TOLD_TO_STOP)
        for pump in self._outputs:
            pump.drain(lambda: not self._is_told_to_stop, lambda: False)
        self._feed.close(status, self._stderr.stderr_tail())
        os._exit(ctypes.c_int32(status).value)  # A crash's status, such as 0xC0000005, is past a signed integer.

    def _note_signal(self, *_: object) -> None:
        self._is_told_to_stop = True

    def _end_input(self) -> None:
        self._feed.notify(records.CLIENT_LEFT)
        shut(self._server.stdin)

    def _end_output(self) -> None:
        self._feed.notify(records.ENDING)
        # A client may kill us at the end of output, so if the server is exiting, that is recorded first.
        with suppress(subprocess.TimeoutExpired):
            self._server.process.wait(_TIME_TO_EXIT)
            return
        shut(STDOUT)

    def _refuse_output(self) -> None:
        self._feed.notify(records.CLIENT_LEFT)
        shut(self._server.stdout)


def _kill_with_us(pid: int) -> None:
    """Puts the server, but not its children, in a job that the system ends when our handle on it closes."""
    kill_on_job_close, silent_breakaway_ok, extended_limit_information = 0x2000, 0x1000, 9
    set_quota_and_terminate = 0x0101
    kernel = ctypes.WinDLL("kernel32")
    kernel.CreateJobObjectW.restype = kernel.OpenProcess.restype = ctypes.c_void_p
    job = ctypes.c_void_p(kernel.CreateJobObjectW(None, None))
    # JOBOBJECT_EXTENDED_LIMIT_INFORMATION, in which LimitFlags follows two 64-bit times.
    limits = (ctypes.c_uint32 * (36 if sys.maxsize > 2**32 else 28))()
    limits[4] = kill_on_job_close | silent_breakaway_ok
    kernel.SetInformationJobObject(job, extended_limit_information, limits, ctypes.sizeof(limits))
    kernel.AssignProcessToJobObject(job, ctypes.c_void_p(kernel.OpenProcess(set_quota_and_terminate, False, pid)))
