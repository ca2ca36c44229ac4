"""Stands between a client and its server on Linux and macOS. It ends nothing that the client would not have ended."""

from __future__ import annotations

import os
import select
import signal
import sys
import threading
import time
from collections import deque
from contextlib import suppress
from functools import partial

from mcpsight.record.taps.stdio import records
from mcpsight.record.taps.stdio.feed import RecorderFeed
from mcpsight.record.taps.stdio.posix_server import PASSED_ON, ServerProcess, end_like
from mcpsight.record.taps.stdio.pump import Pump
from mcpsight.record.taps.stdio.sentinel import SignalSentinel, is_sleeping
from mcpsight.record.taps.stdio.shared_stderr import SharedStderr
from mcpsight.record.taps.stdio.streams import STDERR, STDIN, STDOUT, as_descriptors, shut

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

assert sys.platform != "win32"

_STOPPING = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT}
# A client that signals a whole tree gets from one process to the next within this time.
_TREE_SIGNAL_SECONDS, _POLL_INTERVAL = 0.1, 0.005
# A signal's sender that is found asleep this many times in a row has finished signalling.
_POLLS_ASLEEP = 3


class Supervisor:
    """The main thread does everything but the copying, so a signal keeps its place before the end of input."""

    def __init__(self, server: ServerProcess, feed: RecorderFeed, stderr: SharedStderr) -> None:
        self._server, self._feed, self._stderr = server, feed, stderr
        self._status: int | None = None
        self._is_told_to_stop = False
        self._seen_by_server: dict[int | None, float] = {}
        self._jobs: deque[Callable[[], None]] = deque()
        self._sentinel = self._new_sentinel()
        self._input = Pump(
            STDIN,
            partial(feed.forward_request, server.stdin),
            partial(self._hand_to_main_thread, self._end_input, records.CLIENT_LEFT),
            partial(self._hand_to_main_thread, self._refuse_input),
        )
        self._output = Pump(
            server.stdout,
            partial(feed.forward_reply, STDOUT),
            partial(self._hand_to_main_thread, self._end_output, records.ENDING),
            self._refuse_output,
        )
        self._errors = Pump(
            server.stderr,
            feed.forward_log,
            lambda: None,
            partial(self._hand_to_main_thread, partial(self._close, server.stderr)),
        )

    def run(self) -> None:
        while not self._has_exited():
            number, sender = _next_signal()
            if number != signal.SIGCHLD:
                self._pass_on(number, sender)
            elif self._sentinel.has_had_a_signal():
                self._replace_sentinel()
            while self._jobs and not _pending_signals():
                self._jobs.popleft()()
        self._finish(self._status or 0)

    def _has_exited(self) -> bool:
        if self._status is None and (ended := os.waitpid(self._server.pid, os.WNOHANG))[0]:
            self._status = os.waitstatus_to_exitcode(ended[1])
            self._feed.notify(records.ENDING)
        return self._status is not None

    def _pass_on(self, number: int, sender: int) -> None:
        self._note_signal(number)
        if not self._server_has_had(number, sender) and not self._has_exited():
            with suppress(PermissionError):  # It has become another user, as under sudo.
                os.kill(self._server.pid, number)

    def _note_signal(self, number: int | None) -> None:
        if number in _STOPPING:
            self._is_told_to_stop = True
            self._feed.notify(records.TOLD_TO_STOP)

    def _server_has_had(self, number: int, sender: int) -> bool:
        """Whether the signal reached the sentinel too, and so went to a group or tree that the server is in."""
        asked, asleep = time.monotonic(), deque([False], _POLLS_ASLEEP)

        def is_settled() -> bool:
            asleep.append(is_sleeping(sender))
            return self._sentinel.has_had_a_signal() or all(asleep)

        if self._seen_by_server.get(number, -1.0) < asked - 2 * _TREE_SIGNAL_SECONDS:
            self._seen_by_server.pop(number, None)
            _wait_until(is_settled)
            self._replace_sentinel()
        with suppress(OSError):
            return bool(self._seen_by_server.pop(number, None)) and os.getpgid(self._server.pid) == os.getpgrp()
        return False

    def _replace_sentinel(self) -> None:
        """Reading which signal a sentinel had ends it, so its replacement is started first."""
        replaced, self._sentinel = self._sentinel, self._new_sentinel()
        number = replaced.stop()
        self._seen_by_server[number] = time.monotonic()
        self._note_signal(number)

    def _new_sentinel(self) -> SignalSentinel:
        return SignalSentinel(self._server.pid, self._server.stdin, self._server.stderr, PASSED_ON)

    def _hand_to_main_thread(self, job: Callable[[], None], notice: int | None = None) -> None:
        if notice is not None:
            self._feed.notify(notice)
        self._jobs.append(job)
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGCHLD)

    def _close(self, descriptor: int) -> None:
        shut(descriptor)
        self._replace_sentinel()  # The sentinel holds a copy of the descriptor, and its successor will not.

    def _end_input(self) -> None:
        self._close(self._server.stdin)

    def _refuse_input(self) -> None:
        shut(STDIN)

    def _end_output(self) -> None:
        # A client may kill us at the end of output, so if the server is exiting, that is recorded first.
        if not _wait_until(self._has_exited):
            shut(STDOUT)

    def _refuse_output(self) -> None:
        self._feed.notify(records.CLIENT_LEFT)
        shut(self._server.stdout)

    def _finish(self, status: int) -> None:
        code = status if status >= 0 else 128 - status
        if code - 128 in _STOPPING and not self._is_told_to_stop:
            _wait_until(_pending_signals)  # A client that signals the whole tree may reach us last.
        for number in (self._sentinel.stop(), *_pending_signals()):
            self._note_signal(number)
        while _pending_signals():
            signal.sigwait(PASSED_ON)

        def waits_for_reader() -> bool:
            # A server that was stopped may have been blocked by a client that no longer reads.
            return status >= 0 and not self._is_told_to_stop and not _pending_signals()

        for pump, source in ((self._output, self._server.stdout), (self._errors, self._server.stderr)):
            pump.drain(waits_for_reader, partial(_is_readable, source))
        self._feed.close(code, self._stderr.stderr_tail(), lambda: bool(_pending_signals()))
        self._leave_pipes_to_children()
        end_like(status)

    def _leave_pipes_to_children(self) -> None:
        """A child of the server that still has its streams would die of SIGPIPE if nobody took our place."""
        server = self._server
        for pump, source, target, pipe in (
            (self._input, STDIN, server.stdin, server.stdin),
            (self._output, server.stdout, STDOUT, server.stdout),
            (self._errors, server.stderr, STDERR, server.stderr),
        ):
            if pump.is_alive() and not _events(pipe) & (select.POLLHUP | select.POLLERR):
                _start_cat(source, target)


def _next_signal() -> tuple[int, int]:
    """Its number, and its sender's process id or 0."""
    awaited = {*PASSED_ON, signal.SIGCHLD}
    if sys.platform == "linux":
        info = signal.sigwaitinfo(awaited)
        return info.si_signo, info.si_pid
    return signal.sigwait(awaited), 0


def _pending_signals() -> set[signal.Signals | int]:
    return {*signal.sigpending()} & PASSED_ON


def _wait_until(condition: Callable[[], object]) -> bool:
    deadline = time.monotonic() + _TREE_SIGNAL_SECONDS
    while not (holds := bool(condition())) and time.monotonic() < deadline:
        time.sleep(_POLL_INTERVAL)
    return holds


def _events(descriptor: int) -> int:
    watched = select.poll()
    watched.register(descriptor)
    return sum(events for _, events in watched.poll(0))


def _is_readable(descriptor: int) -> bool:
    return bool(_events(descriptor) & (select.POLLIN | select.POLLHUP))


def _start_cat(source: int, target: int) -> None:
    descriptors = as_descriptors(source, target, os.open(os.devnull, os.O_WRONLY))
    with suppress(OSError):
        # With TTOU blocked, it may write to a terminal from outside the foreground group.
        os.posix_spawn("/bin/cat", ["cat"], {}, file_actions=descriptors, setpgroup=0, setsigmask=[signal.SIGTTOU])
