"""`mcpsight wrap`: forwards a server's three streams, its signals and its exit status.

This process only copies bytes, so it imports next to nothing. `feed` takes the copy elsewhere.
"""

import os
import signal
import subprocess
import threading
import time
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import NoReturn

from mcpsight.record.stderr import warn
from mcpsight.record.taps import wrapped
from mcpsight.record.taps.stdio import process_group
from mcpsight.record.taps.stdio.feed import Feed
from mcpsight.record.taps.stdio.naming import server_name
from mcpsight.record.taps.stdio.pump import Pump, occupy_closed_streams, shut
from mcpsight.signals import on_signals

CANNOT_START = 127
_TIME_TO_ANSWER = 5.0
_TIME_TO_HANDLE_SIGNAL = 0.3
_MOMENT = 0.2


def wrap(command: list[str], name: str | None, flags: dict[str, str | None]) -> NoReturn:
    occupy_closed_streams()
    happenings: SimpleQueue[str | int] = SimpleQueue()
    passed_on = _signals("SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2")
    on_signals([number for number in passed_on if signal.getsignal(number) != signal.SIG_IGN], happenings.put)
    (its_in, to_server), (from_server, its_out), (from_stderr, its_err) = os.pipe(), os.pipe(), os.pipe()
    process_group.widen(from_server)
    session_id, shown_name = os.urandom(8).hex(), name or server_name(command)
    home = flags.get("home")
    note = wrapped.note(
        its_in, its_out, session_id, shown_name, os.path.abspath(os.path.expanduser(home)) if home else ""
    )
    try:
        server = process_group.start(command, {**os.environ, wrapped.VARIABLE: note}, (its_in, its_out, its_err))
    except OSError as error:
        server = None
        program = command[0].split(" ")[0] + " …" * (" " in command[0])
        warn(f"cannot start {program}: {error.strerror}. Give its absolute path, and each argument on its own.")
    for descriptor in (its_in, its_out, its_err):
        os.close(descriptor)
    feed = Feed()
    feed.tell("start", session_id, shown_name, bool(name), command, flags, server and server.pid)
    if server is None:
        feed.close(CANNOT_START, started=False)
        os._exit(CANNOT_START)
    status = _Supervisor(server, feed, happenings, to_server, from_server, from_stderr).run()
    feed.close(status)
    os._exit(status)  # A thread may be blocked on stdin, which a normal exit would trip over.


def _signals(*names: str) -> list[int]:
    return [getattr(signal, name) for name in names if hasattr(signal, name)]


class _Supervisor:
    def __init__(
        self,
        server: subprocess.Popen[bytes],
        feed: Feed,
        happenings: SimpleQueue[str | int],
        to_server: int,
        from_server: int,
        from_stderr: int,
    ) -> None:
        self._server, self._feed, self._happenings = server, feed, happenings
        self._to_server, self._from_server = to_server, from_server
        self._told_to_stop = False
        Pump(0, to_server, partial(feed.copy, "client"), on_end=self._input_ended)
        self._stdout = Pump(from_server, 1, partial(feed.copy, "server"), self._output_ended, self._output_refused)
        self._stderr = Pump(from_stderr, 2, feed.copy_stderr)
        threading.Thread(target=self._await_exit, daemon=True).start()

    def run(self) -> int:
        self._wait_for_the_end()
        self._feed.tell("ending")
        process_group.end(self._server.pid)
        status = self._server.wait()
        status = status if status >= 0 else 128 - status
        if status - 128 in _signals("SIGTERM", "SIGINT", "SIGHUP") and not self._told_to_stop:
            # Some clients stop a server by signalling its whole tree, and reach us last.
            time.sleep(_MOMENT)
            if self._was_told_to_stop():
                self._feed.tell("stopped")
        self._stdout.drain(lambda: not self._was_told_to_stop())
        deadline = time.monotonic() + process_group.KILL_AFTER
        self._stderr.drain(lambda: time.monotonic() < deadline)
        return status

    def _wait_for_the_end(self) -> None:
        deadline = None
        while True:
            try:
                happening = self._happenings.get(timeout=deadline and max(0, deadline - time.monotonic()))
            except Empty:
                return
            if happening == "exit":
                return
            if isinstance(happening, str):
                deadline = deadline or time.monotonic() + _TIME_TO_ANSWER
            elif happening in _signals("SIGUSR1", "SIGUSR2"):
                self._server.send_signal(happening)
            else:
                self._stop_on(happening)
                return

    def _stop_on(self, signal_number: int) -> None:
        self._told_to_stop = True
        self._feed.tell("stopped")
        if signal_number != signal.SIGTERM:
            process_group.send(self._server.pid, signal_number)
            process_group.is_gone_within(self._server.pid, _TIME_TO_HANDLE_SIGNAL)
        # A little later, so that the server sees the signal as the reason to stop.
        threading.Timer(_MOMENT, shut, [self._to_server]).start()

    def _was_told_to_stop(self) -> bool:
        while not self._happenings.empty():
            self._told_to_stop |= isinstance(self._happenings.get(), int)
        return self._told_to_stop

    def _await_exit(self) -> None:
        self._server.wait()
        self._feed.tell("ending")
        self._happenings.put("exit")

    def _input_ended(self) -> None:
        self._feed.tell("client_left")
        shut(self._to_server)
        self._happenings.put("input ended")

    def _output_ended(self) -> None:
        self._feed.tell("ending")
        # A client may kill us at the end of output, so if the server is exiting, that is recorded first.
        with suppress(subprocess.TimeoutExpired):
            self._server.wait(_MOMENT / 2)
            return
        shut(1)

    def _output_refused(self) -> None:
        self._feed.tell("client_left")
        shut(self._from_server)
        self._happenings.put("output refused")
