"""The one thread on which a long-lived process records, behind a bounded queue that traffic never waits for."""

import os
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Protocol

from mcpsight.events import Moment
from mcpsight.log.append import stop_waiting_for_locks
from mcpsight.record.stderr import warn
from mcpsight.record.taps.harmless import harmless

LIMIT_BYTES = 256 * 1024 * 1024
LINGER = 0.05
"""Recording starts this long after the traffic, so that it runs in batches and not beside each message."""
_JOB_OVERHEAD = 512
_FLUSH_SECONDS = 0.1
_TIME_TO_CATCH_UP = 1.0
_TIME_FOR_A_LOCK = TIME_FOR_A_GAP = 0.3

Job = Callable[[], object]


class WorkingTap(Protocol):
    """What the thread asks of each tap that gives it jobs."""

    @property
    def patience(self) -> float | None:
        """How soon it next needs `time_passed`. None if never."""

    def attempt(self, job: Job) -> object: ...
    def woke(self, asleep: float) -> None: ...
    def time_passed(self, now: Moment) -> None: ...
    def flush(self) -> None: ...
    def wind_up(self) -> None: ...
    def own_up(self, messages: int) -> None: ...


class Worker:
    """It waits for no lock, since a signal handler may call it in the middle of another call."""

    def __init__(self) -> None:
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._jobs: SimpleQueue[tuple[WorkingTap | None, Job, int]] = SimpleQueue()
        self._hurry: SimpleQueue[None] = SimpleQueue()
        self._started = threading.Lock()
        self._bytes_given = self._bytes_done = 0
        self._active: dict[WorkingTap, int] = {}
        """The taps that have work or wait for a time, each with its messages that are read but not yet written."""

    # On the traffic's side.

    def submit(self, tap: WorkingTap | None, job: Job, size: int = 0) -> bool:
        """False if it was dropped, as only a job with a size can be."""
        if size:
            if self._bytes_given - self._bytes_done >= LIMIT_BYTES:
                return False
            size += _JOB_OVERHEAD
            self._bytes_given += size
        self._jobs.put((tap, job, size))
        if not self._started.locked() and self._started.acquire(blocking=False):
            try:
                threading.Thread(target=self._work, name="mcpsight", daemon=True).start()
            except RuntimeError:  # The system has no thread to spare. The next job tries again.
                self._started.release()
        return True

    def drain(self) -> threading.Event:
        """Returns what will be set once all that was submitted so far is written."""
        done = threading.Event()
        self.after_writing(done.set)
        return done

    def after_writing(self, then: Job) -> None:
        if not self._started.locked():
            then()
            return
        for job in (self._flush, then):
            self.submit(None, job)
        self._hurry.put(None)

    def catch_up(self) -> None:
        """So that a scrape counts every call that was answered before it."""
        self.drain().wait(_TIME_TO_CATCH_UP)

    def finish(self, seconds: float = 5.0) -> None:
        """For a process that is about to end: closes every conversation, and writes the backlog or owns up to it."""
        if self._started.locked():
            self.submit(None, self._wind_up)
            self.write_backlog(seconds)

    def write_backlog(self, seconds: float) -> None:
        done = self.drain()
        if not done.wait(_TIME_FOR_A_LOCK):
            stop_waiting_for_locks()
            if not done.wait(seconds - _TIME_FOR_A_LOCK):
                self._give_up()

    def _give_up(self) -> None:
        lost = Counter(self._active.copy())
        self._active.update(dict.fromkeys(lost, 0))  # A signal may bring us here a second time.
        with suppress(Empty):
            while True:
                tap, _, size = self._jobs.get_nowait()
                self._bytes_done += size
                if tap and size:
                    lost[tap] += 1
        if not lost.total():
            return
        warn(f"recording had fallen behind when the process ended, so its last {lost.total():,} messages are missing.")

        def write_gaps() -> None:
            for tap, count in (+lost).items():
                tap.own_up(count)

        writer = threading.Thread(target=write_gaps, daemon=True)  # The disk may be what is stuck.
        with suppress(RuntimeError):
            writer.start()
            writer.join(TIME_FOR_A_GAP)

    # On the thread.

    def _work(self) -> None:
        while True:
            with harmless:
                self._take_a_turn()

    def _take_a_turn(self) -> None:
        before, cpu_before = time.monotonic(), time.process_time()
        first = self._wait_for_a_job()
        # Every job from before this moment is in the batch, so afterwards all that was to be seen by then is seen.
        now, more = Moment.now(), self._jobs.qsize()
        # Inside a server, a tool that holds the interpreter's lock looks like sleep, but has used the CPU.
        asleep = now.mono - before - (time.process_time() - cpu_before)
        for tap in self._active:
            tap.woke(asleep)
        if first:
            self._run_batch(first, more)
        for tap in self._active:
            tap.time_passed(now)
        self._flush()
        self._active = {tap: 0 for tap in self._active if tap.patience}

    def _wait_for_a_job(self) -> tuple[WorkingTap | None, Job, int] | None:
        first = None
        with suppress(Empty):
            first = self._jobs.get(timeout=min(filter(None, (tap.patience for tap in self._active)), default=None))
            self._hurry.get(timeout=LINGER)
        return first

    def _run_batch(self, first: tuple[WorkingTap | None, Job, int], more: int) -> None:
        active, next_flush = self._active, time.monotonic() + _FLUSH_SECONDS
        tap, job, size = first
        with suppress(Empty):  # A process that is ending may have taken the rest away.
            for left in range(more, -1, -1):
                if tap is None:
                    job()
                else:
                    active[tap] = active.get(tap, 0) + (size > 0)
                    tap.attempt(job)
                    self._bytes_done += size
                if time.monotonic() > next_flush:
                    self._flush()
                    next_flush = time.monotonic() + _FLUSH_SECONDS
                if left:
                    tap, job, size = self._jobs.get_nowait()

    def _flush(self) -> None:
        for tap in self._active:
            tap.flush()
            self._active[tap] = 0

    def _wind_up(self) -> None:
        for tap in self._active:
            tap.attempt(tap.wind_up)


WORKER = Worker()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=WORKER._start_afresh)
